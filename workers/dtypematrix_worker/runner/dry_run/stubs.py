"""C source for the functions of NVIDIA's that a build calls, and that `runtime.c` does not have.

Each reports success, notes what the call has reached, and fills in any result that torch would go on to use.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import IntFlag


class Reach(IntFlag):
    """What a call got as far as. `runtime.c` is given these names too."""

    KERNEL = 1
    # A kernel that is compiled when it is first needed.
    NVRTC = 2
    READ_BACK = 4
    CUBLAS = 8
    CUDNN = 16
    CUFFT = 32
    CUSOLVER = 64
    CUSPARSE = 128


_NVIDIAS = re.compile(r"__cuda|cuda[A-Z]|cu[A-Z]|cublas|cudnn|cufft|cusolver|cusparse|nvrtc")
# These need no card, and the real ones are true to the install.
_LEFT_TO_NVIDIA = re.compile(r".*GetError(String|Name)|(cudnn|cublasLt)Get\w*(Version|Property)")
# torch looks these up by name, when it first compiles a kernel.
_FOUND_AT_RUN_TIME = [
    "nvrtcVersion",
    "nvrtcCreateProgram",
    "nvrtcCompileProgram",
    "nvrtcDestroyProgram",
    "nvrtcGetPTX",
    "nvrtcGetPTXSize",
    "nvrtcGetCUBIN",
    "nvrtcGetCUBINSize",
    "nvrtcGetErrorString",
    "cuModuleLoadData",
    "cuModuleGetFunction",
    "cuLaunchKernel",
    "cuCtxGetCurrent",
    "cuDevicePrimaryCtxGetState",
    "cuDriverGetVersion",
    "cuTensorMapEncodeTiled",
]

# The first that matches a function's name says what a call of it has reached.
_REACHES = {
    r"(__)?cudaLaunch(Cooperative)?Kernel\w*": Reach.KERNEL,
    # torch keeps a compiled kernel, so only its launch happens in every call.
    r"cuLaunch\w+": Reach.NVRTC,
    r"cusparseCreateIdentityPermutation": Reach.CUSPARSE,
    r"\w*([Cc]reate|[Dd]estroy|Set[A-Z]|Get(Math|Pointer)Mode)\w*": Reach(0),
    r"cublas\w+": Reach.CUBLAS,
    r"cudnn\w+": Reach.CUDNN,
    r"cufft\w+": Reach.CUFFT,
    r"cusolver\w+": Reach.CUSOLVER,
    r"cusparse\w+": Reach.CUSPARSE,
}
# A call cannot go on without knowing how cuDNN lays out these weights, so it ends here.
_FAILING = re.compile(r"cudnnGetRNN(WeightSpace|Params)Size")

_A_HANDLE = ("long", 1)
_A_SIZE = ("long", 16)
_A_SMALL_SIZE = ("int", 16)
_ZERO = ("int", 0)
_ONE = ("int", 1)
# By function, the arguments that point to results: their positions, and the C type and value to leave there.
_RESULTS: dict[str, dict[int, tuple[str, object]]] = {
    r"cudaGetDeviceCount": {0: _ONE},
    r"cudaGetDevice|cuDeviceGet": {0: _ZERO},
    r"cu(da)?DriverGetVersion|cudaRuntimeGetVersion": {0: ("int", "1000 * MAJOR + 10 * MINOR")},
    r"nvrtcVersion": {0: ("int", "MAJOR"), 1: ("int", "MINOR")},
    r"cudaDeviceGetStreamPriorityRange": {0: _ZERO, 1: ("int", -5)},
    r"cudaStream(IsCapturing|GetCaptureInfo\w*|GetPriority)|cublasGet(Math|Pointer)Mode\w*": {1: _ZERO},
    # Its structure begins with the kind of memory and the device.
    r"cudaPointerGetAttributes": {0: ("long", 0)},
    r"cu(da)?OccupancyMaxActiveBlocks\w+": {0: ("int", 2)},
    r"cuDevicePrimaryCtxGetState": {1: _ZERO, 2: _ONE},
    r"nvrtcGet(PTX|CUBIN)Size": {1: _A_SIZE},
    r"cufftCreate": {0: _ONE},
    r"cudnnBackendCreateDescriptor": {1: _A_HANDLE},
    r"cusparseCreateIdentityPermutation": {},
    r"(?!cudaGraph)\w*[Cc]reate\w*|__cudaGetKernel|cuCtxGetCurrent|cuModule(LoadData|GetFunction)": {0: _A_HANDLE},
    r"cublasLtMatmulAlgoGetHeuristic": {9: _ONE},
    r"cublasI[sdcz]am(ax|in)_v2": {4: _ONE},
    r"cublas.geqrfBatched": {6: _ZERO},
    r"cublas.(gels|getrs)Batched": {9: _ZERO},
    r"cudnnDropoutGetStatesSize": {1: _A_SIZE},
    r"cudnnGetBatchNormalizationTrainingExReserveSpaceSize|cudnnGetCTCLossWorkspaceSize_v8": {5: _A_SIZE},
    r"cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize|cudnnGetCTCLossWorkspaceSize": {8: _A_SIZE},
    r"cudnnGetBatchNormalizationBackwardExWorkspaceSize": {10: _A_SIZE},
    r"cufftXtMakePlanMany": {12: _A_SIZE},
    r"cusolverDnXpotrf_bufferSize": {8: _A_SIZE, 9: _A_SIZE},
    r"cusolverDnXgeqrf_bufferSize": {10: _A_SIZE, 11: _A_SIZE},
    r"cusolverDnX(syevd|syevBatched|sytrs)_bufferSize": {11: _A_SIZE, 12: _A_SIZE},
    r"cusolverDnXgeev_bufferSize": {17: _A_SIZE, 18: _A_SIZE},
    r"cusolverDn.gesvd_bufferSize": {3: _A_SMALL_SIZE},
    r"cusolverDn.sytrf_bufferSize": {4: _A_SMALL_SIZE},
    r"cusolverDn.(geqrf|getrf|potrf)_bufferSize": {5: _A_SMALL_SIZE},
    r"cusolverDn.((he|sy)ev(d|j|jBatched)|(or|un)gqr)_bufferSize": {7: _A_SMALL_SIZE},
    r"cusolverDn.(gesvdjBatched|(or|un)mqr)_bufferSize|cusparse.bsrsv2_bufferSize": {11: _A_SMALL_SIZE},
    r"cusolverDn.gesvdj_bufferSize": {12: _A_SMALL_SIZE},
    r"cusolverDn.gesvdaStridedBatched_bufferSize": {16: _A_SMALL_SIZE},
    r"cusparseX(coo|csr)sort_bufferSizeExt": {6: _A_SIZE},
    r"cusparseSp(MV|SV)_bufferSize": {9: _A_SIZE},
    r"cusparse(SpMM|SpSM|SDDMM)_bufferSize": {10: _A_SIZE},
    r"cusparseSpGEMM_(workEstimation|compute)": {11: _A_SIZE},
    r"cusparse.bsrsm2_bufferSize": {13: _A_SMALL_SIZE},
    r"cusparse.csrgeam2_bufferSizeExt": {19: _A_SIZE},
    r"cusparseXcsrgeam2Nnz": {13: _ZERO},
    r"cusparseLtSpMMACompressedSize2": {2: ("long", 2**16), 3: _A_SIZE},
    r"cusparseLtMatmulGetWorkspace": {2: _A_SIZE},
    r"cusparseSpMatGetSize": {3: ("long", 0)},
    r"cusparseXbsrs[mv]2_zeroPivot": {2: ("int", -1)},
}


def _reach_of(function: str) -> Reach:
    return next((reach for pattern, reach in _REACHES.items() if re.fullmatch(pattern, function)), Reach(0))


def results_of(function: str) -> dict[int, tuple[str, object]]:
    return next((results for pattern, results in _RESULTS.items() if re.fullmatch(pattern, function)), {})


def _stub(function: str) -> str:
    results = results_of(function)
    # Every argument before a result is an integer or a pointer, and those are all passed alike.
    parameters = [f"void *a{position}" for position in range(max(results, default=0) + 1)]
    statements = [f"if (a{position}) *({kind} *)a{position} = {value};" for position, (kind, value) in results.items()]
    if reach := _reach_of(function):
        statements.append(f"dry_work({int(reach)});")
    statements.append("dry_gave_up = 1; return 1;" if _FAILING.fullmatch(function) else "return 0;")
    return f"int {function}({', '.join(parameters)}) {{ {' '.join(statements)} }}"


def source_for(called: Iterable[str], runtime: str, toolkit: tuple[int, int]) -> str:
    """A whole stand-in, from the names that a build leaves to other libraries and the text of `runtime.c`."""
    defined = set(re.findall(r"^int (\w+)\(", runtime, re.MULTILINE))
    wanted = {name for name in called if _NVIDIAS.match(name) and not _LEFT_TO_NVIDIA.fullmatch(name)}
    constants = {
        "MAJOR": toolkit[0],
        "MINOR": toolkit[1],
        **{name: int(bit) for name, bit in Reach.__members__.items()},
    }
    lines = [f"#define {name} {value}" for name, value in constants.items()]
    lines.append(runtime)
    lines += map(_stub, sorted((wanted | set(_FOUND_AT_RUN_TIME)) - defined))
    return "\n".join(lines)
