// The measurements. A `detail` goes into the ledger, so it holds only our words and numbers; the page's go in `output`.
import { setTimeout as sleep } from "node:timers/promises";
import { stopwatch } from "./clock.mjs";
import { changed, edges } from "./pixels.mjs";

export const pass = (detail = "") => ({ passed: true, detail });
export const fail = (detail, output) => ({ passed: false, detail, output });

// Waits are counted in screenshots, not seconds, so a busy host gets more time and as much evidence.
const GAP_MS = 150;

export async function showsSomething(tab) {
  for (let look = 0; look < 8; look++) {
    if (edges(await tab.picture()) >= 200) return true;
    await sleep(GAP_MS);
  }
  return false;
}

/** Whether the page animates: three changes, each larger than a blinking caret. One could be a late paint. */
export async function moves(tab, except) {
  let before = await tab.picture();
  for (let changes = 0, idle = 0; changes < 3; ) {
    await sleep(GAP_MS);
    const now = await tab.picture();
    if (changed(before, now, 8, except) >= 200) [before, changes, idle] = [now, changes + 1, 0];
    else if (++idle === 7) return false;
  }
  return true;
}

/** Whether the page stops moving. Stricter than `!moves`, to catch slow drift. A fade may finish first. */
async function comesToRest(tab, except) {
  let before = await tab.picture();
  for (let changes = 0, idle = 0; idle < 3; ) {
    await sleep(GAP_MS);
    const now = await tab.picture();
    if (changed(before, now, 2, except) < 40) idle++;
    else if (++changes === 16) return false;
    else [before, idle] = [now, 0];
  }
  return true;
}

// Divides frames by the busiest thread's CPU time, so that a busy host doesn't lower the rate.
export async function frameRate(tab, least) {
  let best = 0;
  // The best of three, as the first may include start-up work.
  for (let round = 0; round < 3 && best < least; round++) {
    const worked = stopwatch();
    const frames = await tab.inspect(async () => {
      const start = performance.now();
      let count = 0;
      for (; count < 3 || performance.now() - start < (count < 20 ? 1000 : 400); count++) await new Promise(requestAnimationFrame);
      return count;
    });
    best = Math.max(best, Math.min(60, Math.floor((1000 * frames) / Math.max(worked(), 1))));
  }
  const detail = `${best} frames a second`;
  return best >= least ? pass(detail) : fail(`${detail}, and ${least} are needed`);
}

/** Named controls that a keyboard reaches, as assistive technology sees them; the likeliest first. */
async function controls(tab) {
  const { nodes } = await tab.send("Accessibility.getFullAXTree");
  const found = [];
  for (const node of nodes) {
    const has = Object.fromEntries((node.properties ?? []).map(({ name, value }) => [name, value.value]));
    const name = String(node.name?.value ?? "").trim(), state = has.checked ?? has.pressed;
    if (node.ignored || !name || !has.focusable || has.disabled) continue;
    if (!["switch", "checkbox", "button"].includes(node.role?.value)) continue;
    const rank = 2 * /\b(on|off|power|pause|play|stop|start|toggle)\b/i.test(name) + (state !== undefined);
    found.push({ id: node.backendDOMNodeId, name, says: `${state} ${name}`, rank });
  }
  return found.sort((a, b) => b.rank - a.rank);
}

/** Focuses a control and tells where to click it. A styled checkbox is often hidden behind its label. */
function reach(element) {
  element.focus();
  const target = [element, ...(element.labels ?? [])].find((each) => {
    const box = each.getBoundingClientRect();
    return box.width > 4 && box.height > 4 && box.right > 0;
  });
  if (!target || element.tabIndex < 0) return null;
  target.scrollIntoView({ block: "nearest", behavior: "instant" });
  return target.getBoundingClientRect().toJSON();
}

async function tryControl(tab, control, moving) {
  const box = await tab.inspect(reach, control.id);
  if (!box) return "the control can't be reached by both keyboard and mouse";
  // The control's own ring and transition are not the animation, unless the whole scene is the control.
  const except = box.width * box.height < 100_000 && {
    left: box.left - 16, right: box.right + 16, top: box.top - 16, bottom: box.bottom + 16,
  };
  const follows = (on) => (on ? moves(tab, except) : comesToRest(tab, except));
  const verb = (on) => (on ? "start" : "stop");
  await tab.press("Space");
  if (!(await follows(!moving))) {
    await tab.press("Space"); // leaves things as they were, for the next control
    return `the space bar on the control doesn't ${verb(!moving)} the animation`;
  }
  const after = (await controls(tab)).find(({ id }) => id === control.id);
  await tab.click((after && (await tab.inspect(reach, control.id))) || box);
  if (!(await follows(moving))) return `a click on the control doesn't ${verb(moving)} the animation again`;
  return after?.says === control.says ? "the control doesn't tell whether it is on or off" : null;
}

export async function toggle(tab, moving) {
  const tried = [];
  for (const control of (await controls(tab)).slice(0, 4)) {
    const fault = await tryControl(tab, control, moving);
    if (!fault) return pass();
    tried.push({ name: control.name.slice(0, 200), fault });
  }
  if (!tried.length) return fail("no button, checkbox or switch has a name and takes the focus");
  return fail(tried[0].fault, tried.map(({ name, fault }) => `${name}: ${fault}\n`).join(""));
}

export async function noOverflow(tab, width) {
  const wide = await tab.inspect(() => {
    // Through the prototypes, as an element's name can shadow a property of the document.
    const get = (name) => Reflect.get(Document.prototype, name, document);
    const root = get("documentElement"), body = get("body") ?? root;
    const full = (get("scrollingElement") ?? root).scrollWidth;
    if (![root, body].some((each) => /hidden|clip/.test(getComputedStyle(each).overflowX))) return full;
    // Clipped decoration is fine. Text or a control that the edge cuts through is not.
    let right = 0;
    for (const each of body.querySelectorAll("*")) {
      const text = [...each.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
      const box = each.getBoundingClientRect();
      if ((text || each.matches("button, input, select")) && box.left < innerWidth) right = Math.max(right, box.right);
    }
    return Math.min(full, Math.round(right));
  });
  return wide <= width + 1 ? pass() : fail(`${Number(wide)} px wide on a screen of ${width}`);
}

export function none(notes, what) {
  return notes.count ? fail(`${what}: ${notes.lines.size}`, [...notes.lines].join("\n") + "\n") : pass();
}
