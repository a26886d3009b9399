// Chooses the screen by the address, and keeps it up with the log.
// A screen is {node, update(status), keys, returned}: `update` is called at once, and then every two seconds.

import { accuracyScreen, sampleScreen } from "./accuracy.js";
import { alertsScreen } from "./alerts.js";
import { draw, element } from "./dom.js";
import { fleetScreen } from "./fleet.js";
import { incidentScreen, incidentsScreen } from "./incidents.js";
import { newsScreen } from "./news.js";
import { count, empty } from "./parts.js";
import { ask, session } from "./server.js";

const SCREENS = {
  fleet: fleetScreen, incidents: incidentsScreen, incident: incidentScreen, alerts: alertsScreen,
  new: newsScreen, accuracy: accuracyScreen, sample: sampleScreen,
};
const TABS = { incident: "incidents", sample: "accuracy" };
const REFRESH_MS = 2000, ANSWER_SECONDS = 5, MOST_VISITS = 30;
const byId = (id) => document.getElementById(id);
const visits = new Map(); // by the history's entry, so that Back finds a screen as it was left
let visit, timer, problems = [];

function open() {
  const known = visits.get(history.state?.visit);
  const isKept = known && (known.hash === location.hash || history.state.isDetail);
  if (isKept && known === visit) return visit.screen.returned?.();
  if (visit) Object.assign(visit, { scroll: scrollY, focus: document.activeElement });
  visit = isKept ? known : newVisit();
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.id === `to-${visit.tab}` ? "page" : null;
  document.activeElement.blur(); // or Enter would follow the last link again
  byId("screen").replaceChildren(visit.screen.node);
  scrollTo(0, visit.scroll);
  visit.focus?.focus({ preventScroll: true });
  visit.screen.returned?.();
  refresh();
}

function newVisit() {
  const address = new URL(location.hash.slice(1) || "/fleet", location.origin);
  const [, name, id] = address.pathname.split("/"), filters = Object.fromEntries(address.searchParams);
  const make = Object.hasOwn(SCREENS, name) ? SCREENS[name] : () => ({ node: empty("There is no such page.", "Choose one above.") });
  history.replaceState({ visit: Math.random(), from: visit?.hash }, "");
  const made = { hash: location.hash, tab: filters.set ? "new" : TABS[name] ?? name, screen: make(filters, id), scroll: 0 };
  visits.set(history.state.visit, made);
  if (visits.size > MOST_VISITS) visits.delete(visits.keys().next().value);
  return made;
}

async function refresh() {
  let status;
  try {
    status = await ask("status", null, ANSWER_SECONDS);
    if ((session.run ??= status.run) !== status.run) return location.replace("/");
    showStatus(status);
    updateScreen(visit, status);
  } catch (error) {
    problems = [error.message];
  }
  document.body.classList.toggle("out-of-date", !status);
  showProblems();
  clearTimeout(timer);
  timer = setTimeout(refresh, REFRESH_MS);
}

/** It is not waited for, so that a slow screen can't hide that the server has stopped answering. */
async function updateScreen(shown, status) {
  if (shown.isUpdating) return;
  shown.isUpdating = true;
  shown.problem = await Promise.resolve(shown.screen.update?.(status)).then(() => null, (error) => error.message);
  shown.isUpdating = false;
  showProblems();
}

function showProblems() {
  draw(byId("problems"), [...new Set([...problems, visit.problem])].map((text) => text && element("p", text)));
}

function showStatus(status) {
  const images = count(status.images, "image");
  problems = status.problems;
  byId("about").textContent = `${status.log} · ${status.is_loading ? `reading the log: ${images} so far` : images}`;
  Object.assign(byId("open-incidents"), { textContent: status.open_incidents, className: status.open_incidents ? "count" : "count none" });
  document.title = `${status.open_incidents ? `(${status.open_incidents}) ` : ""}${status.log} - lpath-stream review`;
}

history.scrollRestoration = "manual";
addEventListener("popstate", open);
addEventListener("keydown", (event) => {
  const action = visit.screen.keys?.[event.key.length === 1 ? event.key.toLowerCase() : event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  if (event.key === "Enter" && event.target.matches("a, button, summary")) return;
  event.preventDefault();
  if (!event.repeat || event.key.startsWith("Arrow")) action(); // a key that is held down must not mark everything
});
open();
