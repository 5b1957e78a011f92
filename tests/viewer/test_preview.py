"""A built page works as it would on a server, and reaches nothing: in the viewer, and in an export."""

import re
import select
import shutil
import socket
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.driver import Runner
from tests.viewer.viewing import bare_page, browsing, exported

INDEX = """<!doctype html><link rel=stylesheet href="css/a.css">
<script type=importmap>{"imports": {"lib/": "./node_modules/lib/"}}</script>
<script type=module src="/js/main.js"></script>
<form id=add><input name=item aria-label=Item></form><form action=second.html><input name=q aria-label=Find></form>
<a href="#/done">Done</a> <a href="reach.html">Reach</a> <a href="asks.html">Asks</a> <button onclick="location.reload()">Again</button>
<p id=route></p><p id=kept></p><p id=loaded></p><p id=picture></p>"""
MAIN = """import { a } from "./a.js"; import { lib } from "lib/deep.js";
const text = "import x from './a.js'; location.href", slash = /["']/, late = "late";
const show = () => kept.textContent = [localStorage.item, sessionStorage.getItem("item"), document.cookie];
add.onsubmit = (event) => {
  event.preventDefault();
  const { value } = add.item;
  localStorage.setItem("item", value); sessionStorage.item = value; document.cookie = `item=${value}; path=/`;
  show();
};
show();
onhashchange = onpopstate = () => route.textContent = location.pathname + location.hash;
picture.innerHTML = `<img src="img/${1 + 1}.svg">`;
const data = await (await fetch("data.json")).json(), near = await fetch(new URL("near.txt", import.meta.url));
const worker = await new Promise((done) => new Worker("js/worker.js").onmessage = done);
loaded.textContent = `${[a(), lib, (await import(`./${late}.js`)).default, data.location.host, await near.text(), worker.data]} ${text}`;
"""
REACH = """<link rel=preconnect href="URL"><link rel=stylesheet href="URL"><img src="URL"><iframe src="URL"></iframe>
<script src="URL"></script><form action="URL" method=post></form><p id=said></p><script>
const far = "URL", tries = [
  () => fetch(far), () => import(far), () => navigator.sendBeacon(far), () => open(far), () => new EventSource(far),
  () => new WebSocket(far.replace("http", "ws")), () => { new Image().src = far }, () => new Worker(far),
  () => new Worker(window.URL["createObjectURL"](new Blob([`fetch("${far}"); importScripts("${far}")`]))),
  () => { top["location"] = far }, () => { parent["location"] = far },
];
for (const attempt of tries) (async () => attempt())().catch(() => 0);
const refused = (read) => { try { read() } catch (error) { return error.name } };
said.textContent = [origin, refused(() => parent.document), refused(() => top.localStorage)];
// Both go round the frame's own scripts, so that only the policy is left to stop them.
document.forms[0].addEventListener("submit", (event) => event.stopPropagation());
</script><button onclick="document.forms[0].requestSubmit()">Send</button>
<button onclick="window['location'] = far">Leave</button>"""
ASKS = """<a href="data.json" download>Link</a>
<button onclick="Object.assign(document.createElement('a'), {href: 'data:,x', download: 'x'}).click()">Save</button>
<button onclick="document.body.requestFullscreen().catch(() => 0)">Grow</button>
<button onclick="navigator.clipboard.writeText('x').catch(() => 0)">Copy</button>"""
# Chromium answers names under .localhost by itself, so no query leaves the machine.
HINTS = """(port) => {
  const hint = (name) => `<link rel="dns-prefetch" href="http://${name}.localhost">`;
  const call = `c = new RTCPeerConnection({iceServers: [{urls: 'stun:127.0.0.1:${port}'}]}); c.createDataChannel(''); c.setLocalDescription()`;
  const link = (name) => Object.assign(document.createElement("link"), { href: `http://${name}.localhost` });
  document.head.insertAdjacentHTML("beforeend", hint("markup"));
  document.head.append(Object.assign(link("property"), { rel: "dns-prefetch" }));
  document.head.appendChild(link("attribute")).setAttribute("REL", "dns-prefetch");
  document.head.appendChild(link("list")).relList.add("dns-prefetch");
  const root = document.body.appendChild(document.createElement("p")).attachShadow({ mode: "closed" });
  root.innerHTML = `<iframe srcdoc="<script>${call}</script>"></iframe>`;
  try { (0, eval)(call) } catch {}
}"""
SITE = {
    "asks.html": ASKS,
    "index.html": INDEX,
    "second.html": "<body><script>document.write(location.search, localStorage.item)</script>",
    "css/a.css": "@import 'b.css';",
    "css/b.css": "#route { color: rgb(1, 2, 3) }",
    "js/main.js": MAIN,
    "js/a.js": "import { b } from './b.js'; export const a = () => b(), name = 'cycle';",
    "js/b.js": "import { name } from './a.js'; export const b = () => name;",
    "js/late.js": "export default 'laté'",
    "js/near.txt": "near",
    "js/worker.js": "postMessage('worker')",
    "node_modules/lib/deep.js": "export const lib = 'mapped'",
    "data.json": '{"location": {"host": "json"}}',
    "img/2.svg": '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>',
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    runner = Runner(tmp_path_factory.mktemp("preview"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        reach = REACH.replace('"URL"', f'"http://127.0.0.1:{listener.getsockname()[1]}/"')
        files = {f"tasks/t/files/{name}": text for name, text in (SITE | {"reach.html": reach}).items()}
        run = f"runs/{runner.attempt('true', files=files)['id']}/"
        with runner.serving("view") as url, exported(runner) as site, browsing() as page:
            urls = {"viewer": url + run[:-1], "export": site + run, "alone": f"{site}{run}preview/"}
            yield SimpleNamespace(page=page, urls=urls, listener=listener)


def heard(listener):
    """Returns what was sent on each new connection."""
    sent = []
    while select.select([listener], [], [], 0.15)[0]:
        with listener.accept()[0] as connection:
            sent.append(connection.recv(100) if select.select([connection], [], [], 0.2)[0] else b"")
    return sent


def opened(built, where):
    """Returns the holder, and the frame of the built page."""
    holder = built.page
    holder.goto(built.urls[where])
    if where != "alone":
        holder.get_by_text("Run the built page").click()
        holder = holder.frame_locator("iframe")
    return holder, holder.frame_locator("iframe")


@pytest.mark.slow
@pytest.mark.parametrize("where", ["viewer", "export"])
def test_modules_storage_forms_and_links_work(built, where):
    _, frame = opened(built, where)
    expect(frame.locator("#loaded")).to_have_text(
        "cycle,mapped,laté,json,near,worker import x from './a.js'; location.href"
    )
    expect(frame.locator("#route")).to_have_css("color", "rgb(1, 2, 3)")
    expect(frame.locator("img")).to_have_js_property("naturalWidth", 7)
    frame.get_by_label("Item").fill("milk")
    frame.get_by_label("Item").press("Enter")
    frame.get_by_text("Done").click()
    expect(frame.locator("#route")).to_have_text("/#/done")
    frame.get_by_text("Again").click()
    expect(frame.locator("#route")).to_be_empty()
    expect(frame.locator("#kept")).to_have_text("milk,milk,item=milk")
    frame.get_by_label("Find").fill("a b")
    frame.get_by_label("Find").press("Enter")
    expect(frame.locator("body")).to_have_text("?q=a+bmilk")


@pytest.mark.slow
@pytest.mark.parametrize(("where", "way_out"), [("viewer", "Send"), ("export", "Leave"), ("alone", "Send")])
def test_a_page_reaches_neither_the_network_nor_the_viewer(built, where, way_out):
    holder, frame = opened(built, where)
    frame.get_by_text("Reach").click()
    expect(frame.locator("#said")).to_have_text("null,SecurityError,SecurityError")
    expect(holder.get_by_role("status")).to_contain_text(
        "Not available in this preview: new windows, http://127.0.0.1"
    )
    assert heard(built.listener) == []
    frame.get_by_text(way_out).dispatch_event("click")
    expect(frame.locator("#said")).to_have_count(0)
    sent = heard(built.listener)
    # Without the viewer's headers, Chromium connects ahead of a navigation that it then refuses.
    assert sent == [] if where == "viewer" else not any(sent)
    assert built.page.url == built.urls[where] and built.page.evaluate("localStorage.length") == 0


@pytest.mark.slow
@pytest.mark.parametrize("where", ["viewer", "export"])
def test_what_the_sandbox_refuses_is_named(built, where):
    holder, frame = opened(built, where)
    for control, feature in {
        "Link": "downloads",
        "Save": "downloads",
        "Grow": "full screen",
        "Copy": "the clipboard",
    }.items():
        frame.get_by_text("Asks").click()
        frame.get_by_text(control).click()
        expect(holder.locator("#lacking")).to_have_text(feature)
        holder.get_by_text("Back to the first page").click()


@pytest.mark.slow
@pytest.mark.parametrize("guard", ["none", "header", "scripts"])
def test_the_header_and_the_scripts_each_stop_webrtc_and_dns_prefetch(built, guard, tmp_path):
    """An export has only the scripts. With neither, both get out, which shows that this test can see them."""
    log = tmp_path / "net.json"
    flags = [
        f"--log-net-log={log}",
        "--disable-features=WebRtcHideLocalIpsWithMdns",
        "--allow-loopback-in-peer-connection",
    ]
    sent = built.page.request.get(f"{built.urls['viewer']}/preview").headers
    with socket.socket(type=socket.SOCK_DGRAM) as stun:
        stun.bind(("127.0.0.1", 0))
        with built.page.context.browser.browser_type.launch_persistent_context(
            tmp_path / "profile", executable_path=shutil.which("chromium"), args=flags
        ) as browser:
            page, attempt = browser.new_page(), f"setTimeout({HINTS}, 50, {stun.getsockname()[1]})"
            if guard == "scripts":
                page.goto(built.urls["alone"])
                page.frame_locator("iframe").locator("#add").evaluate(f"() => {attempt}")
                expect(page.locator("#lacking")).to_contain_text("WebRTC")
            else:
                with bare_page(
                    {"Connection-Allowlist": sent["connection-allowlist"]} if guard == "header" else {}
                ) as url:
                    page.goto(url)
                    page.evaluate(attempt)
            has_called = bool(select.select([stun], [], [], 10 if guard == "none" else 1)[0])
    looked_up = set(re.findall(r"(\w+)\.localhost", log.read_text()))
    assert (has_called, looked_up) == (
        (True, {"markup", "property", "attribute", "list"}) if guard == "none" else (False, set())
    )
