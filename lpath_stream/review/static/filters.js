// A screen's filters. They live in the address, so that a link keeps them.

import { draw, element } from "./dom.js";
import { link, options } from "./parts.js";
import { ask } from "./server.js";

const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const toInput = (ms) => (ms > 0 && ms < 2e14 ? new Date(ms - new Date(+ms).getTimezoneOffset() * 60000).toISOString().slice(0, 19) : "");

export function filterBar(path, filters, names = ["source", "since", "until"]) {
  const chosen = Object.fromEntries(names.map((name) => [name, filters[name]]));
  const field = (name, title, control, parse = (text) => text) => {
    control.name = name;
    control.onchange = () => (chosen[name] = control.value ? parse(control.value) : null);
    return names.includes(name) && element("label", element("span.note", title), control);
  };
  const text = (value, placeholder, list) => element("input", { type: "search", value: value ?? "", placeholder, list, autocomplete: "off" });
  const moment = (value) => element("input", { type: "datetime-local", step: 1, value: toInput(value) });
  const labels = element("select", ["", "unmarked", "fine", "real"].map((value) => element("option", { value, selected: value === filters.label }, value || "any")));
  const isFiltered = Object.keys(filters).length > 0, sources = element("div", { hidden: true });
  ask("sources").then((found) => draw(sources, options("sources", found)), () => {}); // a name can still be typed
  const form = element("form.filters",
    field("source", "Source", text(filters.source, "any", "sources")),
    field("reason", "Reason", text(filters.reason, "a word or phrase")),
    field("since", `From (${ZONE})`, moment(filters.since), Date.parse),
    // The address has the first moment that is left out, and the box has the last second that is included.
    field("until", `Until (${ZONE})`, moment(filters.until - 1), (typed) => Date.parse(typed) + 1000),
    field("label", "Label", labels),
    element("div", element("button", "Filter"), isFiltered && element("a", { href: link(path) }, "Remove")),
    sources,
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    location.hash = link(path, chosen);
  };
  return element("details", { open: innerWidth > 700 }, element("summary", isFiltered ? "Filters (in use)" : "Filters"), form);
}
