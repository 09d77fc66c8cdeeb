"""Query parameters that several features take."""

from typing import Annotated

from fastapi import Query

DeviceName = Annotated[
    str | None,
    Query(description="A model (h100), architecture (sm90), backend (cuda) or raw name. Default: all."),
]
OpNames = Annotated[list[str] | None, Query(max_length=1000, description="Only these ops.")]
DtypeNames = Annotated[list[str] | None, Query(max_length=1000, description="Only these dtypes.")]
FrameworkName = Annotated[str | None, Query(description="Default: the op's prefix, else torch.")]
VersionName = Annotated[str | None, Query(description="2.13.0, or a minor version like 2.8. Default: the newest.")]
ModeName = Annotated[str | None, Query(description="forward (the default), backward, autocast or compile.")]
