// Every source, the worst first.

import { draw, element, pinned } from "./dom.js";
import { PAGE_SIZE, badge, complain, count, empty, evidence, incidentLink, kindOf, link, more, nameOf, noPictures, number, percent, picture, sentence, time } from "./parts.js";
import { ask, query } from "./server.js";

const STATES = { incident: "in an incident", stale: "stale", alerting: "alerting a lot", learning: "learning", healthy: "healthy", off: "switched off" };
const UNWATCHED = { learning: "Not watched yet", stale: "Nothing recent is known", off: "Its silence was accepted" };

export function fleetScreen() {
  let most = PAGE_SIZE, status, asked = 0;
  const again = () => update().catch(complain);
  const search = element("input", { type: "search", placeholder: "Find a source", ariaLabel: "Find a source", oninput: again });
  const [totals, hints, grid, end] = ["div.totals", "div", "div.grid", "div"].map((name) => element(name));

  function ending(shown, matching, total) {
    if (matching) return more(shown, matching, () => ((most += PAGE_SIZE), again()));
    if (total) return empty("No source has that in its name.", "Clear the search to see them all.");
    return status.is_loading ? empty("Reading the log…") : empty("No images yet.", "Each source appears here once the worker has scored an image of it.");
  }

  async function update(latest = status) {
    if (!(status = latest)) return;
    const turn = ++asked;
    const { sources, matching, states, last } = await ask(`fleet${query({ search: search.value.trim(), most })}`);
    if (turn !== asked) return;
    const total = Object.values(states).reduce((sum, sources) => sum + sources);
    const hasStopped = total > 0 && !status.is_loading && !status.problems.length && states.stale > 0 && states.healthy + states.learning + states.alerting === 0;
    draw(totals, Object.entries(STATES).map(([state, text]) => states[state] > 0 && badge(state, `${number(states[state])} ${text}`)));
    draw(hints, hasStopped && element("p.hint", `The newest image came ${time(last)}. If this log should be live, check its producers, its worker and any archive.`), noPictures(status));
    grid.classList.toggle("plain", !status.has_evidence);
    draw(grid, pinned(grid, sources, ({ source }) => source).map(card));
    draw(end, ending(sources.length, matching, total));
  }

  return { node: element("section", element("div.bar", totals, search), hints, grid, end), update };
}

function card(source) {
  const [incident] = source.incidents;
  const href = incident ? incidentLink(incident) : link("alerts", { source: source.source });
  const shown = picture(evidence(source.picture), "Its latest picture");
  if (source.picture) shown.append(element("time.stamp", time(source.picture.observed_at || source.picture.time)));
  return element(
    `a.card.${source.state}`, { href, key: source.source },
    shown,
    element("div.body",
      element("div.title", element("b", nameOf(source.source)), badge(source.state, source.incidents.map(kindOf).join(", ") || STATES[source.state])),
      incident?.reasons.length > 0 && element("p", sentence(incident.reasons[0])),
      incident && element("p.note.since", incident.opened == null ? "Since before this log begins" : `Since ${time(incident.since ?? incident.opened)}`),
      element("p.note", UNWATCHED[source.state] ?? `${sentence(percent(source.recent_share))} flagged lately`, ` · ${count(source.images, "image")}`),
      element("p.note", source.images ? `Last image came ${time(source.last)}` : "No image was scored"),
    ),
  );
}
