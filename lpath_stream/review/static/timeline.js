// Shares of images over time.

import { element, sized } from "./dom.js";
import { count, percent, time } from "./parts.js";

const axis = (start, end) => element("div.axis.note", element("span", time(start)), element("span", time(end)));

/** A source's images, with the flagged ones in red. */
export function timeline({ start, end, images, alerts }, opened, closed) {
  const bars = images.map((total, at) => {
    const title = `${time(start + ((end - start) * at) / images.length)}: ${count(total, "image")}, ${alerts[at]} flagged`;
    return element(total ? "div.bin.normal" : "div.bin", { title }, sized("div.flagged", "height", alerts[at] / (total || 1)));
  });
  const mark = (at, word) => at != null && sized(`div.mark.${word}`, "left", (at - start) / (end - start), element("span", word));
  return element("div.timeline",
    element("div.bins", { role: "img", ariaLabel: "Images and alerts over time" }, bars, mark(opened, "opened"), mark(closed, "closed")),
    axis(start, end),
    element("p.note", "Red is the share of images that were flagged. A gap is a time with no images."),
  );
}

/** A group's share of all the images. */
export function growth({ start, end, shares }) {
  const highest = Math.max(...shares, 0.01);
  const bars = shares.map((share) => element("div.bin", { title: share == null ? "no images" : percent(share) }, sized("div.share", "height", share / highest)));
  return element("div.growth",
    element("p.note", `Its share over time, up to ${percent(highest)}`),
    element("div.bins", { role: "img", ariaLabel: "Its share of the images over time" }, bars),
    axis(start, end),
  );
}
