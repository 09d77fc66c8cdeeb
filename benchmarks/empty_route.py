"""A baseline for lookups.py: the least that a FastAPI route with three query parameters can do."""

from fastapi import FastAPI

app = FastAPI()


@app.get("/support")
async def support(op: str, dtype: str, device: str) -> dict[str, str]:
    return {}
