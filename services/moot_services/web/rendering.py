"""The templates, the files that they load, and how a page's errors read."""

import hashlib
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from moot.errors import BadInput, MootError, NotFound
from moot.protocol.grades import excerpt
from moot.shapes import explain
from moot.store.database import Down
from moot.text import count, dollars, one_line, printable
from moot_services.api.access import DATABASE_DOWN
from moot_services.web import prose, words

ASSETS = {path.name: path.read_bytes() for path in sorted(Path(__file__).with_name("static").glob("[!.]*"))}
ASSETS["moot.css"] = b"".join(text for name, text in ASSETS.items() if name.endswith(".css"))
# In every asset's address, so that a browser may keep them for good and still never mixes two releases.
EDITION = hashlib.sha256(b"".join(ASSETS.values())).hexdigest()[:12]


def _shown(value: object) -> object:
    """No control character or change of direction reaches a page."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return value if value.isprintable() else printable(value)
    return "" if value is None else value


TEMPLATES = Environment(
    loader=PackageLoader("moot_services.web"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals.update(words=words, assets=f"/static/{EDITION}")
TEMPLATES.filters.update(
    said=prose.said, coded=prose.coded, line=one_line, counted=count, dollars=dollars, excerpt=excerpt
)


def page(name: str, status: int = 200, **values: Any) -> HTMLResponse:
    return HTMLResponse(TEMPLATES.get_template(f"{name}.html").render(values), status)


class PageRoute(APIRoute):
    """Its errors are pages too."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                return await handle(request)
            except NotFound as error:
                return page("error", 404, title="Not found", message=str(error))
            except RequestValidationError as error:
                return page("error", 422, title="That address is not valid", message=explain(error.errors()))
            except BadInput as error:
                return page("error", 422, title="That cannot be shown", message=str(error))
            except (MootError, *Down) as error:
                message = str(error) if isinstance(error, MootError) else DATABASE_DOWN
                return page("error", 503, title="Moot is unavailable", message=message)

        return answer
