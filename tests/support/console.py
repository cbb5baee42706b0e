"""Requests to the console, as its own pages would make them."""

from functools import partial
from urllib.parse import urlencode

from tests.support.http import send

OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}


def visit(port, cookie, path, form=None, headers=OWN_PAGE):
    body = urlencode(form).encode() if isinstance(form, dict) else form
    return send(port, path, body, {"Cookie": cookie} | headers, token=None)


def signed_in(port, token):
    return partial(visit, port, visit(port, "", "/sign-in", {"token": token}).headers["set-cookie"].partition(";")[0])
