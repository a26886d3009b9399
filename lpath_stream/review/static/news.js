// The groups of similar images that have grown, and the export of those most worth labelling.

import { labelBadges, strip } from "./cards.js";
import { draw, element } from "./dom.js";
import { filterBar } from "./filters.js";
import { button, complain, count, empty, link, listed, nameOf, number, percent, slowly } from "./parts.js";
import { ask, download, query } from "./server.js";
import { growth } from "./timeline.js";

export function newsScreen(filters) {
  const [head, list] = [element("div"), element("div.list")];
  const amount = element("input.amount", { type: "number", min: 1, max: 1000, value: 100, ariaLabel: "How many images" });
  const save = slowly("Choosing and fetching the images…", async () => `Exported ${await download({ images: filters, count: amount.value })}.`);
  let images, status;

  async function update(latest) {
    status = latest;
    if (status.is_loading) return draw(list, empty("Reading the log…"));
    const found = await ask(`new${query({ ...filters, images: (images ??= status.images) })}`);
    if (found.is_working) return draw(list, empty("Looking for groups…", "This reads the log again."));
    const again = button("Look again", () => ((images = null), update(status).catch(complain)));
    draw(head,
      element("div.bar", element("h1", `${count(found.groups.length, "new group")} in ${count(found.images, "image")}`), Object.assign(again, { disabled: status.images === images })),
      found.note && element("p.hint", found.note),
    );
    const none = !found.note && empty("No group has grown.", "One shows here when its images are far more common than in the fitted ones, or than earlier.");
    draw(list, found.groups.length ? found.groups.map((group) => card(group, status)) : none);
  }

  const exporting = element("p.steps", "Export the", amount, "images that are most worth labelling:", button("Export", save, "primary.export"));
  return { node: element("section", filterBar("new", filters), head, list, element("h2", "What to label"), exporting), update };
}

function card(group, status) {
  const shares = (entries, name) => listed(entries.map(([what, share]) => [name(what), ` ${percent(share)}`]));
  const confidence = group.confidence != null && `Its confidence is ${group.confidence.toFixed(2)}${group.others_confidence == null ? "" : `, against ${group.others_confidence.toFixed(2)} on the others`}.`;
  return element("a.card.new", { key: group.set, href: link("alerts", { set: group.set }) },
    strip(group.examples, status),
    element("div.halves",
      element("div.body",
        element("div.title", element("b", `${group.title}: ${group.images === group.members ? "" : "about "}${number(group.images)}`), labelBadges(group.labels)),
        element("p", `They are ${percent(group.share)} of these images, and were ${percent(group.earlier_share)} of ${group.against}. Flagged: ${percent(group.flagged_share)}.`),
        element("p.note", "From ", shares(group.sources, nameOf)),
        group.predictions.length > 0 && element("p.note", "Your model calls them ", shares(group.predictions, (name) => element("bdi", name)), "."),
        confidence && element("p.note", confidence),
      ),
      group.over_time && element("div.body", growth(group.over_time)),
    ),
  );
}
