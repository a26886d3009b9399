// The cards and headings of the alerts. Each keeps its size when it is marked, so that nothing moves under a pointer.

import { element } from "./dom.js";
import { badge, button, count, listed, nameOf, number, picture, pictureOf, sentence, span, time } from "./parts.js";

export const MEANINGS = "Fine: such an image is normal, and should raise no alert. Real: it should raise one.";

export const labelBadges = (group) =>
  element("p.labels", ["fine", "real"].map((label) => group[label] > 0 && badge(label, group[label] === group.size ? label : `${number(group[label])} ${label}`)));
export const strip = (examples, status) => element("div.strip", examples.map((image) => picture(pictureOf(image, status), "One of these images")));
const sourcesOf = ({ sources }) => [listed(sources.slice(0, 2).map(nameOf)), sources.length > 2 && " and others"];

function markButtons({ markButton }, which, scope, at) {
  const marker = (label) => markButton(which === "All" && scope.size === 1 ? sentence(label) : `${which} ${number(scope.size)} ${label}`, label, scope, at);
  return element("div.buttons", marker("fine"), marker("real"), markButton("Clear", null, scope, at));
}

export function groupCard(group, at, actions, status) {
  return element("div.card.group", { key: group.group, tabIndex: 0 },
    element("div.opens", { onclick: () => actions.open(at) },
      strip(group.examples, status),
      element("div.body",
        element("div.title", element("b", count(group.size, "alert")), labelBadges(group)),
        element("p", sentence(group.reasons.join("; "))),
        element("p.note", sourcesOf(group), ` · ${span(group.first, group.last)}`),
      ),
    ),
    markButtons(actions, actions.list.hasExceptions(group) ? "Other" : "All", actions.list.scopeOf(group), at),
  );
}

export function imageCard(image, at, actions, status) {
  return element("div.card.opens", { key: image.number, tabIndex: 0, onclick: () => actions.open(at) },
    picture(pictureOf(image, status), "The image"),
    element("div.body",
      element("div.title", element("span", nameOf(image.source)), element("p.labels", image.label && badge(image.label))),
      element("p.note", time(image.time), !image.is_ood && " · not flagged"),
    ),
  );
}

export function totalsHeading(actions) {
  const { totals, matching } = actions.list;
  return matching > 0 && [element("h1", `${count(totals.size, "alert")} in ${count(matching, "group")}`), toolBar(actions, totals, "a group")];
}

export function groupHeading(actions) {
  const { list, above, goUp } = actions, { group, filters } = list;
  const back = element("p", element("a.up", { href: above, onclick: (event) => (event.preventDefault(), goUp()) }, "‹ All groups"));
  if (!group) return back;
  const others = markButtons(actions, "Other", list.rest(group));
  others.classList.toggle("unneeded", !list.hasExceptions(group));
  return [
    back,
    element("h1", filters.set ? "A new group" : sentence(group.reasons.join("; "))),
    element("p.note", `${count(group.size, filters.set ? "image" : "alert")} · `, sourcesOf(group), ` · ${span(group.first, group.last)}`),
    element("div.whole", markButtons(actions, "All", list.all(group)), others),
    toolBar(actions, group, "an image"),
  ];
}

function toolBar({ undo }, counts, noun) {
  const keys = [["← →", `choose ${noun}`], ["F", "fine"], ["R", "real"], ["C", "clear"], ["Enter", "open"]];
  return [
    element("p.note.meanings", MEANINGS),
    element("div.tools",
      labelBadges(counts),
      element("p.keys.note", keys.map(([key, what]) => element("span", element("kbd", key), ` ${what}`))),
      button("Undo", () => undo(false), "undo", "U"),
    ),
  ];
}
