import re

import pytest

SKIPS = '''
    import ctypes, functools, time, unittest
    import pytest
    from pytest import skip
    from unittest import SkipTest, skipUnless

    def skip_on_this_machine(test):
        @functools.wraps(test)
        def wrapper(*args):
            if True:
                raise SkipTest("a helper's")
            else:
                test(*args)
        return wrapper

    def check(value):
        if value:
            pytest.skip("in a helper")
        assert value

    @pytest.fixture
    def gpu():
        pytest.skip("in a fixture")
        return 1

    def test_not_skipped(): assert True

    @pytest.mark.skip(reason="an old reason")
    def test_stale_mark(): assert True
    @pytest.mark.skip
    def test_crashes(): ctypes.string_at(0)
    @pytest.mark.skipif(True, reason="")
    def test_hangs(): time.sleep(600)
    @pytest.mark.parametrize("n", [pytest.param(1, marks=pytest.mark.skip), pytest.param(0, marks=pytest.mark.skip)])
    def test_stale_if_one(n): assert n
    def test_stale_call():
        skip("imported by name")
        assert True
    def test_stale_fixture(gpu): assert gpu
    def test_stale_helper(): check(1)
    @skip_on_this_machine
    def test_stale_wrapper(): assert True
    @skip_on_this_machine
    def test_wrapped_failure(): assert False

    @pytest.mark.skip
    def test_empty():
        """Only words."""
        pass
    def test_nothing_after_the_skip():
        for value in [1]:
            print(value)
            pytest.skip("the rest is to be written")
    def test_skips_because_it_failed():
        try:
            raise NotImplementedError
        except NotImplementedError:
            pytest.skip("no kernel")
        print("unreached")
    def test_missing_module():
        pytest.importorskip("no_such_module")
        assert True

    class TestOld(unittest.TestCase):
        @unittest.skip("why")
        def test_stale_skip(self): self.assertTrue(1)
        @unittest.skipIf(True, "why")
        def test_stale_skip_if(self): self.assertTrue(1)
        @skipUnless(False, "why")
        def test_fails(self): self.assertTrue(0)
        def test_stale_skip_test(self):
            self.skipTest("why")
            self.assertTrue(1)
        def test_stale_raise(self):
            print("first")
            raise unittest.SkipTest("why")
            self.assertTrue(1)
        @unittest.skip("why")
        def test_fails_in_a_subtest(self):
            with self.subTest():
                self.assertTrue(0)

    @unittest.skip("the whole class")
    class TestClass(unittest.TestCase):
        def setUp(self): self.value = 1
        def test_stale_class(self): self.assertTrue(self.value)
'''
MODULE = "import pytest\npytest.skip('the whole module', allow_module_level=True)\n"


@pytest.mark.parametrize("workers", [0, 2])
def test_it_lists_just_the_skips_whose_tests_pass(suite, workers):
    suite.write(SKIPS)
    suite.write(MODULE + "def test_stale_module(): assert True", "test_module.py")
    suite.write(MODULE + "import os; os.abort()", "test_crashing_module.py")
    output = suite.pytest(
        "--dtypematrix-audit", "--dtypematrix-audit-timeout=2", "-x", "--junitxml=out.xml", "-n", workers
    )
    stale = {*re.findall(r"def (test_stale\w+)", SKIPS), "test_stale_module"}
    assert sorted(re.findall(r"^passes here: \S+::(\w+)", output, re.MULTILINE)) == sorted(stale)
    assert "passes here: test_it.py::test_stale_mark (test_it.py:28)\n    an old reason" in output
    assert "test_stale_if_one[1]" in output
    assert "12 pass here; 4 fail; 2 crash; 1 hang; 2 set aside" in output
    assert ("2 still skip" in output, "safe to delete" in output) == (True, False)
    # The suite's own outcome and report are those of a run without the audit.
    assert ("1 passed, 23 skipped" in output, 'skipped="23"' in (suite.folder / "out.xml").read_text()) == (True, True)
