// One image: its picture, where it is odd, why, and normal pictures beside it. It has an address of its own.

import { MEANINGS } from "./cards.js";
import { classInput, knownClasses } from "./classes.js";
import { draw, element } from "./dom.js";
import { badge, button, complain, evidence, figure, link, nameOf, number, picture, pictureOf, sentence, time } from "./parts.js";
import { ask } from "./server.js";

const SEEN_AFTER_MS = 300;

export class Detail {
  node = element("dialog.detail", { tabIndex: -1 });
  isSeen = false; // it can't be marked until its picture has been on the screen for a moment

  constructor(actions) {
    this.actions = actions;
  }

  get isOpen() {
    return this.node.open;
  }

  async open(at, status) {
    const { items, filters } = this.actions.list;
    if (this.isOpen && at === this.at) return;
    this.isSeen = false;
    const [image, classes] = await Promise.all([ask(`images/${items[at].number}`), knownClasses()]);
    if (!filters.id) history[this.isOpen ? "replaceState" : "pushState"]({ ...history.state, isDetail: true }, "", link("alerts", { id: image.id }));
    Object.assign(this, { at, image, classes, status, isSeen: false });
    this.#draw();
    this.#cover(true);
    if (!this.node.contains(document.activeElement) || document.activeElement.matches(":disabled")) this.node.focus();
    if (!pictureOf(image, status)) this.#seeSoon(image);
  }

  async refresh() {
    if (!this.isOpen) return;
    const image = await ask(`images/${this.image.number}`);
    if (image.number === this.image.number) (this.image = image), this.#draw();
  }

  close = () => (history.state?.isDetail ? history.back() : this.hide());

  hide() {
    this.#cover(false);
    this.node.replaceChildren();
  }

  /** A modal dialog would also hide the toasts and the problems. */
  #cover(isOpen) {
    this.node.open = isOpen;
    for (const node of this.node.parentNode.children) node.inert = isOpen && node !== this.node;
  }

  #seeSoon(image) {
    setTimeout(() => this.isOpen && image.number === this.image.number && ((this.isSeen = true), this.#draw()), SEEN_AFTER_MS);
  }

  #draw() {
    const { actions: { list, markButton, undo, move }, image, at } = this;
    const marker = (text, label) => markButton(text, label, list.scopeOf(image), at, this.isSeen, text[0]);
    const step = (text, ariaLabel, by) => Object.assign(button(text, () => move(by)), { ariaLabel });
    const bar = element("div.bar",
      element("div.steps", marker("Fine", "fine"), marker("Real", "real"), marker("Clear", null), button("Undo", () => undo(true), "undo", "U")),
      element("div.steps", step("‹", "Previous", -1), element("span.note.place", `${at + 1} of ${number(list.matching)}`), step("›", "Next", 1), button("Close", this.close, "close", "Esc")),
    );
    const shown = pictureOf(image, this.status);
    draw(this.node, bar, this.classes, element("div", { key: image.number },
      element("p.labels", image.label ? [badge(image.label), ` by ${image.labelled_by}, ${time(image.at)}`] : element("span.note", "Not marked")),
      element("h1", sentence(image.reasons[0] ?? (image.is_ood ? "flagged" : "not flagged"))),
      shown ? pictures(image, shown, () => this.#seeSoon(image)) : element("p.hint", "No picture of this image was kept. The worker ran without --evidence, or its budget was spent."),
      element("label.class", element("span.note", "Its true class"), classInput(image, () => this.refresh().catch(complain))),
      facts(image),
    ));
  }
}

const normalFigure = (found, source) => figure(picture(evidence(found), "A normal image"), "A typical normal one", [found.source !== source && [nameOf(found.source), ", "], time(found.time)]);

function pictures(image, shown, onshown) {
  const overlaid = image.heat_map === "part" && picture(shown, "The image, under its heat map");
  if (overlaid) overlaid.append(element("img.heat", { src: `/heat/${image.picture}`, source: image.picture, alt: "Its heat map" }));
  return element("div.pictures",
    figure(picture(shown, "The image", onshown), image.is_ood ? "Flagged" : "Not flagged", image.heat_map === "whole" && "It is odd all over, and not in one part"),
    overlaid && figure(overlaid, "Where it is odd", "The brighter, the odder"),
    image.normal.slice(0, 1).map((found) => normalFigure(found, image.source)),
  );
}

function facts(image) {
  const rarity = Math.min(1000, Math.max(1, Math.floor(1 / image.p_value + 1e-6)));
  const origin = [image.address, image.file !== image.source && image.file].filter(Boolean);
  return [
    element("p.note", nameOf(image.source), ` · ${time(image.time)} · `, element("a.address", { href: link("alerts", { id: image.id }) }, image.id)),
    origin.map((name) => element("p.note.origin", element("bdi", name))),
    image.details && element("p.note", element("bdi", image.details)),
    element("p.note.meanings", MEANINGS),
    image.reasons.length > 0 && [element("h2", "Why it was flagged"), element("ul", image.reasons.map((reason) => element("li", sentence(reason))))],
    image.p_value > 0 && rarity > 1 && element("p.note", `At most 1 in ${number(rarity)} normal images is as odd.`),
    element("div.pictures.small", image.normal.slice(1).map((found) => normalFigure(found, image.source))),
  ];
}
