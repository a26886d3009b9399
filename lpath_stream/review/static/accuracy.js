// The model's accuracy by each random sample, and the labelling of one sample.

import { classInput, knownClasses } from "./classes.js";
import { draw, element, sized } from "./dom.js";
import { filterBar } from "./filters.js";
import { badge, button, complain, count, empty, link, percent, picture, pictureOf, slowly } from "./parts.js";
import { ask, download } from "./server.js";

export function accuracyScreen(filters) {
  const list = element("div.list");
  const amount = element("input.amount", { type: "number", min: 10, max: 300, value: 50, ariaLabel: "How many images" });
  const drawSample = slowly("Drawing a sample…", async () => {
    location.hash = link(`sample/${(await ask("samples", { images: filters, count: amount.value })).id}`);
    return "Drew a sample.";
  });

  async function update() {
    const samples = await ask("samples");
    const row = (sample) => element("a.row", { key: sample.sample_id, href: link(`sample/${encodeURIComponent(sample.sample_id)}`) }, result(sample));
    draw(list, samples.length ? samples.map(row) : empty("No sample yet.", "Only a random sample can tell the model's accuracy. Images that people choose to label are not typical."));
  }

  const drawing = element("p.steps", "Draw", amount, "of these images at random, to label:", button("Draw", drawSample, "primary.draw"));
  return { node: element("section", filterBar("accuracy", filters), drawing, element("h2", "Your model's accuracy"), list), update };
}

export function sampleScreen(_, id) {
  const [head, grid] = [element("div"), element("div.grid")];
  const save = slowly("Fetching the images…", async () => `Exported ${await download({ sample: decodeURIComponent(id) })}.`);
  let status, asked = 0;

  async function update(latest = status) {
    status = latest;
    const turn = ++asked;
    const [sample, classes] = await Promise.all([ask(`samples/${id}`), knownClasses()]);
    if (turn !== asked) return;
    if (sample.is_working) return draw(head, empty("Finding the sample's images…"));
    draw(head,
      element("div.row", result(sample)),
      element("p.note", "Give each image its true class, spelled as the model does. Its prediction shows afterwards. Or fill in the export's true_class, and run ", element("code", status.commands.label)),
      element("p", button("Export", save, "export")),
      classes,
    );
    draw(grid, sample.items.map(card));
  }

  function card(image, at) {
    const verdict = image.true_class && [badge(image.is_right ? "fine" : "real", image.is_right ? "right" : "wrong"), " The model said ", element("bdi", image.prediction)];
    return element("div.card", { key: at },
      picture(pictureOf(image, status), "The image"),
      element("div.body", element("p.note.line", element("bdi", image.name ?? image.id)), classInput(image, () => update().catch(complain)), element("p.labels.note", verdict)),
    );
  }
  return { node: element("section.sample", head, grid), update };
}

function result({ scope, images, sampled, labelled, accuracy, range, interval: [low, high] }) {
  const bar = sized("div.interval", "width", high - low);
  bar.style.marginLeft = `${100 * low}%`;
  return element("div.body.result",
    element("p.line", element("b", accuracy == null ? `${labelled} of ${sampled} labelled` : `Right on ${percent(accuracy)}`), accuracy == null ? `: so far ${range}` : ` (90% interval: ${range})`),
    element("div.scale", bar),
    element("p.note", element("bdi", scope), ` · ${sampled} drawn from ${count(images, "image")}`),
  );
}
