from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response

from dtypematrix.answers import Answer
from dtypematrix.names.ops import framework_of_op
from dtypematrix.questions import understand, understand_scope
from dtypematrix_server.dependencies import Reading, Site
from dtypematrix_server.problems import documented
from dtypematrix_server.support.matrix import Matrix, as_csv, build_matrix
from dtypematrix_server.support.service import ask

router = APIRouter(tags=["answers"], responses=documented(422, 503))

DeviceName = Annotated[
    str | None,
    Query(description="A model (h100), architecture (sm90), backend (cuda) or raw name. Default: all."),
]
OpNames = Annotated[list[str] | None, Query(max_length=1000, description="Only these ops.")]
DtypeNames = Annotated[list[str] | None, Query(max_length=1000, description="Only these dtypes.")]
FrameworkName = Annotated[str | None, Query(description="Default: the op's prefix, else torch.")]
VersionName = Annotated[str | None, Query(description="2.13.0, or a series like 2.8. Default: the newest.")]
ModeName = Annotated[str | None, Query(description="forward (the default), backward or compile.")]


@router.get("/support")
def get_support(
    read: Reading,
    site: Site,
    dtype: Annotated[str, Query(examples=["float8_e4m3fn"])],
    op: Annotated[str | None, Query(description="Default: cast.", examples=["mul"])] = None,
    device: DeviceName = None,
    framework: FrameworkName = None,
    version: VersionName = None,
    mode: ModeName = None,
    case: Annotated[str | None, Query(description="Ask about one case of the cell.")] = None,
) -> Answer:
    """Does this op work in this dtype on this device? Without a measurement the status is `unknown`."""
    with read() as (connection, known):
        question = understand(
            known.vocabulary,
            op=op,
            dtype=dtype,
            device=device,
            framework=framework,
            version=version,
            mode=mode,
            case=case,
        )
        return ask(connection, known, question, site)


def matrix_asked_for(
    read: Reading,
    op: OpNames = None,
    dtype: DtypeNames = None,
    device: DeviceName = None,
    framework: FrameworkName = None,
    version: VersionName = None,
    mode: ModeName = None,
) -> Matrix:
    framework = framework or (framework_of_op(op[0]) if op else None)
    with read() as (connection, known):
        scope = understand_scope(known.vocabulary, framework=framework, version=version, device=device, mode=mode)
        return build_matrix(connection, known, scope, op or (), dtype or ())


@router.get("/matrix", response_model=Matrix, responses={200: {"content": {"text/csv": {}}}})
def get_matrix(
    matrix: Annotated[Matrix, Depends(matrix_asked_for)], format: Literal["json", "csv"] = "json"
) -> Matrix | Response:
    """Every probed cell that matches, each decided as `/support` would decide it."""
    if format == "csv":
        headers = {"Content-Disposition": 'attachment; filename="dtypematrix.csv"'}
        return Response(as_csv(matrix), media_type="text/csv", headers=headers)
    return matrix
