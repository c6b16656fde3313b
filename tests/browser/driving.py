"""The workspace, as a person works it."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from moot.workspace import NewSession

WIDE, PHONE = {"width": 1440, "height": 900}, {"width": 375, "height": 740}


class Visitor:
    def __init__(self, moot, context):
        self.moot, self.url, self.faults, self.audits = moot, moot.running.url, [], 0
        context.set_default_timeout(60_000)
        context.on("request", lambda sent: sent.url.startswith((self.url, "file:")) or self.faults.append(sent.url))
        context.on("weberror", lambda failure: self.faults.append(failure.error))
        context.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        context.on("console", lambda said: "Content Security Policy" in said.text and self.faults.append(said.text))
        self.page = context.new_page()
        self.page.set_viewport_size(WIDE)
        self.page.goto(moot.client.sign_in(NewSession(origin=self.url)).url)
        self.page.wait_for_url(f"{self.url}/")

    def go(self, path):
        return self.page.goto(self.url + path)

    def press(self, name, within=None):
        """By keyboard, once the button's page has its scripts."""
        button = (within or self.page).get_by_role("button", name=name, exact=True)
        button.wait_for()
        self.page.wait_for_load_state()
        button.press("Enter")

    def decide(self, button, confirm, **typed):
        self.press(button)
        dialog = self.page.get_by_role("dialog")
        for name, text in typed.items():
            dialog.locator(f"[name={name}]").first.fill(text)
        self.press(confirm, dialog)
        expect(dialog).to_have_count(0)

    def tab(self, name):
        with self.page.expect_navigation():
            self.page.get_by_role("navigation", name="Views").get_by_role("link", name=name).press("Enter")

    def sees(self, text, within="main"):
        expect(self.page.locator(within)).to_contain_text(text, use_inner_text=True)

    def seat(self, *addresses):
        rows = self.page.locator("#members > li")
        expect(rows.nth(1)).to_be_visible()
        while rows.count() > len(addresses):
            self.press("Remove", rows.last)
        for place, address in enumerate(addresses):
            if place == rows.count():
                self.press("Add a member")
            provider, model = address.split(":")
            rows.nth(place).get_by_label("Provider").select_option(provider)
            rows.nth(place).get_by_label("Model").fill(model)
        self.page.keyboard.press("Tab")

    def convene(self):
        self.press("Convene the council")
        self.page.locator("#console, .summary .problem:not(:empty)").wait_for()
        assert self.page.url.endswith("/live"), self.page.locator(".summary .problem").text_content()
        return self.moot.client.get(self.page.url.split("/")[-2])

    def download(self, name):
        with self.page.expect_download() as started:
            self.page.get_by_role("link", name=name, exact=True).and_(self.page.locator("[download]")).click()
        return started.value.path().read_bytes().decode()

    def audit(self):
        """Nothing serious by axe-core, in light and dark by turns; and nothing wider than a phone."""
        self.audits += 1
        self.page.emulate_media(color_scheme="dark" if self.audits % 2 else "light")
        found = Axe().run(self.page).response["violations"]
        assert [(v["id"], v["nodes"][0]["html"]) for v in found if v["impact"] in ("serious", "critical")] == []
        self.page.set_viewport_size(PHONE)
        assert self.page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        self.page.set_viewport_size(WIDE)
