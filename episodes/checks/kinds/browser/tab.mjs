// A browser tab that loads the page from the workspace or the project's server, and logs its requests and
// errors.
import { realpathSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Stuck, unlessStuck } from "./clock.mjs";
import { decode } from "./pixels.mjs";

// A secure context, yet not https, under which plain requests would be dropped before they could be counted.
const ORIGIN = "http://workspace.localhost";
const PARTS = ["document", "stylesheet", "script", "image", "font", "media", "texttrack"];
const ICON = /\.(ico|png|svg|gif|webp|jpe?g)$/i;
const LARGEST = 64 << 20;
const LOOPBACK = /^(localhost|.+\.localhost|127\.0\.0\.1|\[::1\])$/;

/** The server gave no page. The message is in Coldbench's own words. */
export class NoPage extends Error {}

/** The plain file at `path` in the workspace, or null. A link that leads out of it leads nowhere. */
export function fileIn(root, path) {
  try {
    const real = realpathSync(`${root}/${path}`), status = statSync(real);
    return real.startsWith(`${realpathSync(root)}/`) && status.isFile() && status.size <= LARGEST ? real : null;
  } catch {
    return null;
  }
}

export function addressOf(job) {
  if (job.server) return new URL(`http://localhost:${job.server.port}${job.page}`);
  return new URL(`${ORIGIN}/${job.page.split("/").map(encodeURIComponent).join("/")}`);
}

function pathOf(url) {
  try {
    return decodeURIComponent(url.pathname).replace(/\/$/, "/index.html");
  } catch {
    return "";
  }
}

/** The browser asks for the tab's icon by itself. What a page fetches has a type of its own. */
function isIcon(request) {
  return request.resourceType() === "other" && request.method() === "GET" && ICON.test(new URL(request.url()).pathname);
}

/** A log of the page's requests or errors. It is bounded, since a page can make them in a loop. */
export class Notes {
  count = 0;
  lines = new Set();

  add(line) {
    this.count++;
    if (this.lines.size < 100) this.lines.add(String(line).slice(0, 2000));
  }
}

export class Tab {
  #noPage = null; // set while the tab shows an error page, which has content and no overflow but is not the app

  constructor(job, seen) {
    this.job = job;
    this.seen = seen;
    this.url = addressOf(job);
  }

  /** The jail has a network of its own, so whatever listens in it is the project's, on any port. */
  #isServed(url) {
    return Boolean(this.job.server) && LOOPBACK.test(new URL(url).hostname);
  }

  async open(browser, viewport) {
    const { seen } = this;
    this.context = await unlessStuck(browser.newContext({
      viewport, serviceWorkers: "block", acceptDownloads: false, locale: "en-US", timezoneId: "UTC",
    }));
    await this.context.route(() => true, (route) => (this.job.server ? this.#pass(route) : this.#serve(route)).catch(() => {}));
    this.context.on("page", (page) => page.on("websocket", (socket) => {
      if (!this.#isServed(socket.url())) seen.requests.add(`WebSocket ${socket.url()}`);
      else socket.on("socketerror", (why) => seen.errors.add(`${why} ${socket.url()}`));
    }));
    if (this.job.server) this.#watchTheServer();
    this.context.on("dialog", (dialog) => dialog.dismiss().catch(() => {}));
    this.context.on("weberror", (thrown) => seen.errors.add(thrown.error().stack || thrown.error().message));
    this.context.on("console", (message) => {
      // The browser's own line about a blocked request is no error of the page's: `no_requests` reports it.
      const blocked = !message.args().length && /net::ERR_/.test(message.text());
      if (message.type() === "error" && !blocked) seen.errors.add(message.text());
    });
    this.page = await unlessStuck(this.context.newPage());
    // Calls to a page that has gone are never answered.
    this.gone = new Promise((_, reject) => {
      for (const event of ["crash", "close"]) this.page.on(event, () => reject(new Error(`page event: ${event}`)));
    });
    this.gone.catch(() => {});
    this.cdp = await unlessStuck(this.context.newCDPSession(this.page));
    this.cdp.on("Network.webTransportCreated", ({ url }) => seen.requests.add(`WebTransport ${url}`));
    await this.send("Network.enable");
    await this.#wait(this.#go());
    // Not the load event, which never comes to a page that starts to leave while it loads.
    await this.inspect(async () => {
      while (document.readyState !== "complete") await new Promise((next) => setTimeout(next, 20));
      await document.fonts.ready;
    });
    return this;
  }

  async #go() {
    await this.page.goto(this.url.href, { waitUntil: "commit", timeout: 0 }).catch((error) => {
      throw this.job.server ? new NoPage("the server gave no page", { cause: error }) : error;
    });
    if (this.#noPage) throw this.#noPage;
  }

  #isThePage(request) {
    try {
      return request.isNavigationRequest() && request.frame() === this.page.mainFrame();
    } catch {
      return false; // a new window has no frame yet
    }
  }

  #watchTheServer() {
    this.context.on("request", (request) => {
      // What follows a redirect is never routed.
      if (request.redirectedFrom() && !this.#isServed(request.url())) this.#note(request);
    });
    this.context.on("requestfailed", (request) => {
      const why = request.failure()?.errorText;
      if (why === "net::ERR_ABORTED") return; // the page stays in place
      if (this.#isServed(request.url())) this.seen.errors.add(`${why} ${request.url()}`);
      if (this.#isThePage(request)) this.#noPage ??= new NoPage("the server gave no page");
    });
    this.context.on("response", (response) => {
      if (!this.#isThePage(response.request())) return;
      const status = response.status();
      this.#noPage = status >= 400 ? new NoPage(`the server answered the page with status ${status}`) : null;
    });
  }

  #note(request) {
    const url = request.url(), type = request.resourceType(), served = this.#isServed(url);
    if (PARTS.includes(type) && !(served && this.#isThePage(request))) this.seen.parts.add(`${type} ${url}`);
    if (!served) this.seen.requests.add(`${request.method()} ${url}`);
  }

  async #pass(route) {
    const request = route.request(), served = this.#isServed(request.url());
    if (served && isIcon(request)) return route.fulfill({ status: 204 });
    this.#note(request);
    await (served ? route.continue() : route.abort("aborted"));
  }

  async #serve(route) {
    const request = route.request(), url = new URL(request.url()), { seen, job } = this;
    const local = url.origin === ORIGIN, type = request.resourceType();
    const file = local && ["GET", "HEAD"].includes(request.method()) && fileIn(job.root, pathOf(url));
    if (local && isIcon(request)) return route.fulfill({ status: 204 });
    if (file ? file !== fileIn(job.root, job.page) : PARTS.includes(type)) seen.parts.add(`${type} ${url}`);
    if (file) return route.fulfill({ path: file });
    seen.requests.add(`${request.method()} ${url}`);
    // "aborted" leaves the page in place, where any other failure would show the browser's error page.
    return local && !request.isNavigationRequest() ? route.fulfill({ status: 404 }) : route.abort("aborted");
  }

  #wait(step) {
    return unlessStuck(Promise.race([step, this.gone]));
  }

  send(method, parameters) {
    return this.#wait(this.cdp.send(method, parameters));
  }

  /** A redirect or a reload spoils the call under way, so it is made again. */
  async #again(call) {
    for (let tries = 1; ; tries++) {
      try {
        return await call();
      } catch (error) {
        if (error instanceof Stuck || tries === 5) throw error;
        await sleep(100);
      }
    }
  }

  /** Runs `look` in an isolated world, which shares the document but none of the page's JavaScript. */
  async inspect(look, backendNodeId) {
    const value = await this.#again(async () => {
      const { frameTree } = await this.send("Page.getFrameTree");
      const world = await this.send("Page.createIsolatedWorld", { frameId: frameTree.frame.id, worldName: "probe" });
      const node = backendNodeId && (await this.send("DOM.resolveNode", { backendNodeId, ...world }));
      const { result, exceptionDetails } = await this.send("Runtime.callFunctionOn", {
        ...world,
        functionDeclaration: String(look),
        arguments: node ? [{ objectId: node.object.objectId }] : [],
        awaitPromise: true,
        returnByValue: true,
      });
      if (exceptionDetails) throw new Error(exceptionDetails.exception?.description);
      return result.value;
    });
    if (this.#noPage) throw this.#noPage; // the page may have led there by itself
    return value;
  }

  async png(optimizeForSpeed = false) {
    const { data } = await this.#again(() => this.send("Page.captureScreenshot", { optimizeForSpeed }));
    return Buffer.from(data, "base64");
  }

  async picture() {
    return decode(await this.png(true));
  }

  press(key) {
    return this.#wait(this.page.keyboard.press(key));
  }

  click({ left, right, top, bottom }) {
    return this.#wait(this.page.mouse.click((left + right) / 2, (top + bottom) / 2));
  }

  close() {
    return unlessStuck(this.context.close());
  }
}
