// Groups of like alerts, or one group's images, with the buttons and keys that mark them.

import { groupCard, groupHeading, imageCard, totalsHeading } from "./cards.js";
import { Detail } from "./detail.js";
import { draw, element } from "./dom.js";
import { filterBar } from "./filters.js";
import { Marking } from "./marking.js";
import { button, complain, empty, link, more, noPictures } from "./parts.js";

const SEEN_AFTER_MS = 300; // less than this after a screen appears, a click was meant for the one before

export function alertsScreen(filters) {
  const list = new Marking(filters), marked = [];
  const [head, news, grid, end] = ["div", "div", list.isOfGroups ? "div.grid.wide" : "div.grid.tight", "div"].map((name) => element(name));
  const above = filters.set ? link("new") : link("alerts", { ...filters, group: null, id: null });
  let status, isSeen = false, wasLoading = true, queue = Promise.resolve(), failures = 0;

  /** One after another, so that quick keys each act on their own card. Those behind a failure would miss theirs. */
  function inTurn(action) {
    const failuresBefore = failures;
    queue = queue.then(() => failures === failuresBefore && action()).catch((error) => (failures++, complain(error))).then(show).catch(complain);
    return queue;
  }

  const focused = () => (detail.isOpen ? detail.at : [...grid.children].findIndex((card) => card.contains(document.activeElement)));

  async function select(index) {
    if (index >= list.items.length && list.hasMore) await list.extend(), await show();
    const at = Math.max(0, Math.min(index, list.items.length - 1));
    grid.children[at]?.focus({ preventScroll: true });
    grid.children[at]?.scrollIntoView({ block: "nearest" });
    if (detail.isOpen) await detail.open(at, status);
  }

  async function mark(scope, label, at) {
    if (await list.mark(scope, label)) marked.push(at);
  }

  /** A pointer marks what its button named when it was pressed, and never moves on. */
  function markButton(text, label, scope, at, isReady = isSeen, key = "") {
    const node = button(text, (event) => event.detail <= 1 && inTurn(() => mark(scope, label, at)), label ?? "clear", key);
    return Object.assign(node, { disabled: !isReady });
  }

  function markByKey(label) {
    if (detail.isOpen && !detail.isSeen) return;
    const inDetail = detail.isOpen && { at: detail.at, image: detail.image };
    inTurn(async () => {
      const at = inDetail ? inDetail.at : focused();
      if (at < 0 || (!inDetail && !isInView(grid.children[at]))) return at >= 0 && select(at);
      await mark(list.scopeOf(inDetail ? inDetail.image : list.items[at]), label, at);
      await show();
      if (label) await select(at + 1);
    });
  }

  const undo = (movesBack) => inTurn(async () => {
    await list.undo();
    const at = marked.pop();
    if (movesBack && at != null) await select(at);
  });

  function open(at) {
    if (!list.items[at]) return;
    if (!list.isOfGroups) return detail.open(at, status);
    location.hash = link("alerts", { ...filters, group: list.items[at].group });
  }

  const goUp = () => (history.state?.from?.startsWith(above) ? history.back() : (location.hash = above));
  const move = (step) => inTurn(() => select(focused() < 0 ? 0 : focused() + step));
  const actions = { list, markButton, undo, move, goUp, above, open: (at) => inTurn(() => open(at)) };
  const detail = new Detail(actions);

  function nothing() {
    if (status.is_loading) return empty("Reading the log…");
    return Object.keys(filters).length ? empty("No alert matches these filters.", "Remove them to see every alert.") : empty("No image has been flagged.", "Alerts appear here as the worker raises them.");
  }

  async function show() {
    if (list.version == null) return;
    draw(head, (list.isOfGroups ? totalsHeading : groupHeading)(actions), !status.has_originals && noPictures(status));
    grid.classList.toggle("plain", !status.has_evidence && !status.has_originals);
    draw(grid, list.items.map((item, at) => (list.isOfGroups ? groupCard : imageCard)(item, at, actions, status)));
    draw(end,
      list.items.length ? list.hasMore && more(list.items.length, list.matching, () => inTurn(() => list.extend())) : nothing(),
      list.items.length > 0 && status.commands.refit && element("p.note", "To learn from the labels: ", element("code", status.commands.refit)),
    );
    await detail.refresh();
  }

  async function start() {
    isSeen = false;
    await list.start(status);
    news.replaceChildren();
    await show();
    setTimeout(() => inTurn(() => (isSeen = true)), SEEN_AFTER_MS);
    if (document.activeElement === document.body) grid.firstChild?.focus({ preventScroll: true });
    if (filters.id) await open(0);
  }

  async function update(latest) {
    status = latest;
    await queue;
    if (list.version == null || (!list.hasMarked && !detail.isOpen && (wasLoading || !list.items.length))) await start();
    else if (status.version > list.version) await inTurn(() => status.version > list.version && list.catchUp(status.version));
    if (list.snapshot.up_to != null && status.newest_alert > list.snapshot.up_to) {
      draw(news, element("div.news", button("Show newer alerts", () => inTurn(start), "primary")));
    }
    wasLoading = status.is_loading;
  }

  const step = () => (detail.isOpen ? 1 : getComputedStyle(grid).gridTemplateColumns.split(" ").length);
  const keys = {
    f: () => markByKey("fine"), r: () => markByKey("real"), c: () => markByKey(null), u: () => undo(true),
    ArrowRight: () => move(1), ArrowLeft: () => move(-1), ArrowDown: () => move(step()), ArrowUp: () => move(-step()),
    Enter: () => inTurn(() => open(focused())),
    Escape: () => (detail.isOpen ? detail.close() : !list.isOfGroups && goUp()),
  };
  function returned() {
    const at = detail.isOpen && detail.at;
    detail.hide();
    if (at !== false) grid.children[at]?.focus();
  }
  const bar = list.isOfGroups && filterBar("alerts", filters, ["source", "reason", "since", "until", "label"]);
  return { node: element("section", bar, head, news, grid, end, detail.node), update, keys, returned };
}

function isInView(card) {
  const { top, bottom } = card.getBoundingClientRect();
  return (top + bottom) / 2 > 0 && (top + bottom) / 2 < innerHeight;
}
