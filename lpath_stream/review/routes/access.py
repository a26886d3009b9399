"""Lets in only the browser that opened the printed link, and only from the page itself."""

import hmac

from flask import Flask, Response, redirect, request
from werkzeug import Response as AnyResponse

HOSTS = ["127.0.0.1", "localhost"]  # at any port, for a tunnel. Another name that resolves to this machine is refused
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
NO_TOKEN = """This page needs its token. Open the whole link that `lpath-stream review` printed when it last started.
After that, other links to this page work in this browser."""


def restrict_access(app: Flask, token: str, port: int) -> None:
    app.config["TRUSTED_HOSTS"] = HOSTS
    cookie = f"lpath-review-{port}"  # a browser sends a host's cookies to all of its ports

    def is_token(given: str | None) -> bool:
        return hmac.compare_digest((given or "").encode(errors="replace"), token.encode())

    @app.before_request
    def check() -> AnyResponse | None:
        own_origin = f"{request.scheme}://{request.host}"
        is_link = request.method == "GET" and request.path == "/"  # as from a chat message
        is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not is_link
        if is_foreign or request.headers.get("Origin", own_origin) != own_origin:
            return Response("Requests from other sites are refused.", 403, mimetype="text/plain")
        if is_link and is_token(request.args.get("token")):
            response = redirect("/")  # which takes the token out of the address bar
            response.set_cookie(cookie, token, httponly=True, samesite="Lax")
            return response
        if not (is_token(request.cookies.get(cookie)) or is_token(request.args.get("token"))):
            return Response(NO_TOKEN, 403, mimetype="text/plain")
        return None

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response
