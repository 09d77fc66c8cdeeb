from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse

from dtypematrix.answers import Answer
from dtypematrix.names.dtypes import DTYPES
from dtypematrix.names.ops import CORE_OPS
from dtypematrix.names.versions import public_version
from dtypematrix_server.dashboard.rendering import render
from dtypematrix_server.dependencies import Everything
from dtypematrix_server.support.matrix import Matrix
from dtypematrix_server.support.routes import get_support, matrix_asked_for

router = APIRouter(include_in_schema=False)


@router.get("/")
def matrix_page(
    request: Request, matrix: Annotated[Matrix, Depends(matrix_asked_for)], known: Everything
) -> HTMLResponse:
    environments = known.environments
    versions = {public_version(each.version) for each in environments if each.framework == matrix.framework}
    return render(
        request,
        "matrix.html",
        matrix=matrix,
        cells={(item.op, item.dtype): item for item in matrix.items},
        op_families=CORE_OPS,
        dtype_families=DTYPES,
        frameworks=sorted(known.vocabulary.frameworks),
        devices=sorted({name for each in environments for name in (each.device, each.backend)}),
        versions=[str(version) for version in sorted(versions, reverse=True)],
        shown_versions=sorted({item.version for item in matrix.items if item.version}, key=public_version),
        shown_devices=sorted({model for item in matrix.items for model in item.measured_on}),
        parameters=request.url.query,
    )


@router.get("/ui/cell")
def cell_page(request: Request, answer: Annotated[Answer, Depends(get_support)]) -> HTMLResponse:
    return render(request, "cell.html", answer=answer, parameters=request.url.query)
