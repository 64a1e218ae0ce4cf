import re
import shutil

import pytest
from sites import until
from tornado import web
from tornado.testing import AsyncHTTPTestCase

import latml
from latml.compute.cluster.dashboard import require_token


class Page(web.RequestHandler):
    def get(self):
        self.write("private")


class TestToken(AsyncHTTPTestCase):
    def get_app(self):
        application = web.Application([("/status", Page)])
        require_token(application, self.get_http_port(), "secret")
        return application

    def test_only_the_token_opens_the_page_and_only_to_its_own_origin(self):
        for query in ("", "?token=", "?token=secre", "?token=%C3%A9"):
            assert self.fetch(f"/status{query}").code == 403
        granted = self.fetch("/?token=secret", follow_redirects=False).headers["Set-Cookie"]
        assert "HttpOnly" in granted
        cookie = {"Cookie": granted.partition(";")[0]}
        assert self.fetch("/status", headers=cookie).body == b"private"
        assert self.fetch("/status", headers={**cookie, "Origin": self.get_url("")}).code == 200
        assert self.fetch("/status", headers={**cookie, "Origin": "http://127.0.0.1:1"}).code == 403


@pytest.mark.slow
def test_a_browser_shows_a_runs_tasks_by_names_that_say_what_they_do(site):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    said = site.latml("cluster", "start", "--jobs", 1)
    link = re.search(r"dashboard: (\S+)", said)[1]
    with latml.connect() as client:
        estimators = {"p2": latml.P2(train=20), "crossfit": latml.CrossFit()}
        graph = latml.estimate(
            latml.example(),
            "c3pt",
            labeled=0.3,
            estimators=estimators,
            replicas=5000,
            compute=False,
        )
        running = client.compute(graph)
        with playwright.sync_playwright() as driver:
            flags = ["--disable-background-networking", "--disable-component-update"]
            page = driver.chromium.launch(executable_path=chromium, args=flags).new_page()
            assert page.goto(link.partition("?")[0]).status == 403
            page.goto(link)
            # These arrive over the dashboard's websocket.
            shown = """[...(window.Bokeh?.documents[0]?.all_models ?? [])]
                .filter(model => model.data?.["show-name"]).flatMap(model => model.data.name)"""
            names = until(lambda: page.evaluate(shown))
            assert not running.done()
    site.latml("cluster", "stop")
    assert any("train" in name for name in names), names
    assert not [name for name in names if re.search(r"^_|lambda|[0-9a-f]{8}", name)]
