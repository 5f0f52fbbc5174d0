"""The studio's HTTP API, with one module for each screen. Only the studio's own page calls it."""

from typing import Annotated

from fastapi import Depends, Request

from lt_tts.studio.state import Studio


def _get_studio(request: Request) -> Studio:
    return request.app.state.studio


#: A route's argument of this type receives the running studio.
StudioArgument = Annotated[Studio, Depends(_get_studio)]
