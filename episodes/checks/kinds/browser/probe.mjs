// The browser check's main program. It runs in the jail, on Playwright's node, with the job as a JSON
// argument.
import { createHmac } from "node:crypto";
import { existsSync, readFileSync, readdirSync, renameSync, statSync, unlinkSync, writeFileSync, writeSync } from "node:fs";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { Stuck } from "./clock.mjs";
import { fail, frameRate, moves, noOverflow, none, pass, showsSomething, toggle } from "./expectations.mjs";
import { Server } from "./server.mjs";
import { NoPage, Notes, Tab, addressOf, fileIn } from "./tab.mjs";

const DESKTOP = { width: 1280, height: 800 }, PHONE = { width: 390, height: 844 };
const job = JSON.parse(process.argv[2]);
const verdict = { found: {} };
const seen = { parts: new Notes(), requests: new Notes(), errors: new Notes() };
const wants = (name) => job.wanted.includes(name);
let server;

// The project's server can write wherever the probe can. So the verdict is signed, with a key that is gone before
// the server starts, and the signal that would open node's debugger is taken.
const key = readFileSync(`${job.out}/key`);
unlinkSync(`${job.out}/key`);
process.on("SIGUSR1", () => {});

/** Writes a file atomically, since a limit can end the jail at any moment. */
function keep(name, content) {
  writeFileSync(`${job.out}/partial`, content);
  renameSync(`${job.out}/partial`, `${job.out}/${name}`);
}

function report() {
  const text = JSON.stringify({ ...verdict, server_output: server?.output });
  keep("verdict", `${createHmac("sha256", key).update(text).digest("hex")}\n${text}`);
}

function finish(stopped) {
  verdict.stopped = stopped;
  report();
  process.reallyExit(0); // without Playwright's slow tidying: the browser ends with the jail
}

function giveUp(error) {
  console.error(error);
  if (!verdict.browser) process.exit(1);
  if (error instanceof Stuck) finish({ detail: "the page stopped responding", timed_out: true });
  if (error instanceof NoPage) finish({ detail: error.message, output: error.cause?.message });
  finish({ detail: "the page crashed, closed or kept navigating" });
}

async function decide(name, measure) {
  if (!wants(name)) return;
  verdict.found[name] = await measure();
  report();
}

function fonts() {
  return ["/usr/share/fonts", "/usr/local/share/fonts"]
    .filter((folder) => existsSync(folder))
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((name) => `${folder}/${name}`))
    .filter((path) => /\.(ttf|ttc|otf|otc|woff2?|pfb|pcf(\.gz)?)$/i.test(path) && existsSync(path))
    .map((path) => `${path}\t${statSync(path).size}\n`)
    .sort()
    .join("");
}

async function runScript(browser) {
  let script;
  try {
    script = (await import(pathToFileURL(job.script))).default;
    if (typeof script !== "function") throw new Error("its default export should be a function");
  } catch (error) {
    return fail("its script could not be loaded", String(error?.stack ?? error));
  }
  // Separate notes, so that errors which the script provokes on purpose don't count against the page.
  const ignored = { parts: new Notes(), requests: new Notes(), errors: new Notes() };
  const tab = await new Tab(job, ignored).open(browser, DESKTOP);
  tab.page.setDefaultTimeout(10_000);
  const pulse = async () => {
    for (;;) {
      await sleep(500);
      await tab.send("Page.getFrameTree").catch((error) => error instanceof Stuck && giveUp(error));
    }
  };
  try {
    const returned = await Promise.race([script(tab.page), pulse()]);
    return returned === false ? fail("the script returned false") : pass();
  } catch (error) {
    return fail("the script threw an error", String(error?.stack ?? error).slice(0, 20_000));
  }
}

async function startServer() {
  writeSync(1, `${job.server.announcement}\n`);
  server = new Server(job.server);
  const reporting = setInterval(report, 500); // so that its output is kept if a limit ends the jail
  const fault = await server.fault(addressOf(job));
  clearInterval(reporting);
  if (fault) finish(fault);
}

async function examine(browser) {
  if (job.server) await startServer();
  const desktop = await new Tab(job, seen).open(browser, DESKTOP);
  const blank = (await showsSomething(desktop)) ? [] : ["desktop"];
  await decide("frame_rate", () => frameRate(desktop, job.min_fps));
  keep("desktop.png", await desktop.png());
  const moving = (wants("animates") || wants("toggle")) && (await moves(desktop));
  await decide("animates", () => (moving ? pass() : fail("the picture doesn't keep changing by itself")));
  await decide("toggle", () => toggle(desktop, moving));
  // However few the expectations, the page runs for a second, so that late errors are seen.
  await desktop.inspect(() => new Promise((next) => setTimeout(next, 1000 - performance.now())));
  await desktop.close();

  const phone = await new Tab(job, seen).open(browser, PHONE);
  if (!(await showsSomething(phone))) blank.push("phone");
  keep("phone.png", await phone.png());
  await decide("visible_content", () => (blank.length ? fail(`blank at ${blank.join(" and ")} size`) : pass()));
  await decide("no_overflow", () => noOverflow(phone, PHONE.width));
  await decide("self_contained", () => none(seen.parts, "other files needed"));
  await decide("no_requests", () => none(seen.requests, "requests attempted"));
  await decide("no_errors", () => none(seen.errors, "errors"));
  if (wants("script")) await phone.close();
  await decide("script", () => runScript(browser));
}

const chromium = job.chromiums.find(existsSync);
if (!chromium) {
  console.error("Chromium is missing");
  process.exit(1);
}
if (!job.trial && !job.server && !fileIn(job.root, job.page)) finish({ detail: "the page is not a file in the workspace" });
process.on("uncaughtException", giveUp);

const browser = await createRequire(import.meta.url)(job.playwright).chromium.launch({
  executablePath: chromium,
  // Playwright sees no request that a shared worker makes.
  args: [
    "--disable-gpu",
    "--disable-blink-features=SharedWorker",
    ...(job.server ? [`--explicitly-allowed-ports=${job.server.port}`] : []), // Chromium shuns some, such as 6000
  ],
  timeout: 60_000,
});
if (job.trial) {
  const page = await browser.newPage({ viewport: DESKTOP });
  await page.setContent("<p>A trial");
  await page.screenshot();
}
keep("fonts.txt", fonts());
verdict.browser = `Chromium ${browser.version()}`;
report();
if (!job.trial) await examine(browser).catch(giveUp);
finish();
