import re

from support import report, result

HOSTILE = '"><script>alert(1)</script>'


def test_the_matrix_page_shows_each_cell_and_links_to_it(lite):
    assert "Nothing has been measured" in lite.http.get("/").text
    lite.store(report(result("partial", reason="refused: scalar")))
    (link,) = re.findall(r'<a class="partial" [^>]*href="([^"]+)"', lite.http.get("/").text)
    assert "refused: scalar" in lite.http.get(link.replace("&amp;", "&")).text


def test_uploaded_text_stays_text(lite):
    case = dict.fromkeys(["name", "reason", "input", "expected", "observed"], HOSTILE) | {"status": "crash"}
    cell = result(reason=HOSTILE, traits={HOSTILE: HOSTILE}, cases=[case], caveats=[case])
    lite.store(report(cell, device_name=HOSTILE, variant={HOSTILE: HOSTILE}))
    for path in ("/", "/ui/cell?op=mul&dtype=half", f"/?device={HOSTILE}x"):
        response = lite.http.get(path)
        assert "&lt;script&gt;" in response.text
        assert "<script>alert" not in response.text
        assert "default-src 'none'" in response.headers["content-security-policy"]


def test_health_and_the_api_description(server):
    assert server.get("/healthz") == server.get("/readyz") == {"status": "ok"}
    document = server.http.get("/openapi.json")
    schemas = document.json()["components"]["schemas"]
    assert set(re.findall(r'#/components/schemas/([^"]+)', document.text)) <= schemas.keys()
    assert {"Report", "Answer", "Problem"} <= schemas.keys()
    assert "://" not in server.http.get("/docs").text
    assert server.http.get("/nothing").headers["content-type"] == "application/problem+json"
