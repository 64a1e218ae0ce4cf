"""Keep other users of the machine out of the dashboard and the scheduler's other HTTP routes."""

import hmac
from typing import Any
from urllib.parse import urlsplit

from tornado import web
from tornado.httputil import HTTPServerRequest


def require_token(application: web.Application, port: int, token: str) -> None:
    """Answer only requests with the cookie that a visit to `/?token=...` sets."""
    cookie = f"latml-{port}"  # browsers share cookies among the ports of a host
    find_handler = application.find_handler

    def is_token(text: str) -> bool:
        return hmac.compare_digest(text.encode(), token.encode())

    class Gate(web.RequestHandler):
        def prepare(self) -> None:
            if is_token(self.get_query_argument("token", "")):
                self.set_cookie(cookie, token, httponly=True, samesite="Lax")
                self.redirect("/status")
            else:
                self.set_status(403)
                self.finish("Open the link that latml printed, with its token.\n")

    def guarded(request: HTTPServerRequest, **options: Any) -> Any:
        shown = request.cookies.get(cookie)
        # A page from another port of localhost gets to send the cookie too.
        origin = request.headers.get("Origin")
        if shown and is_token(shown.value) and (not origin or urlsplit(origin)[1] == request.host):
            return find_handler(request, **options)
        return application.get_handler_delegate(request, Gate)

    application.find_handler = guarded  # type: ignore[method-assign]
