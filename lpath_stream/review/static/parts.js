// What every screen is built from.

import { element } from "./dom.js";
import { query } from "./server.js";

export const PAGE_SIZE = 48;

export const link = (path, values = {}) => `#/${path}${query(values)}`;
export const incidentLink = (incident) => link(`incident/${encodeURIComponent(incident.incident_id)}`);
export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => (share > 0 && share < 0.01 ? "under 1%" : `${Math.round(100 * share)}%`);
export const nameOf = (source) => element("bdi", source || element("i", "no source"));
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const kindOf = (incident) => incident.kind.replaceAll("_", " ");
export const listed = (parts) => parts.flatMap((part, at) => [at ? ", " : "", part]);

const clock = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "long" });
const isTime = (ms) => ms > 0 && ms < 8e15;
export const time = (ms) => (isTime(ms) ? clock.format(ms) : "no time");
export const span = (first, last) => (isTime(first) && isTime(last) ? clock.formatRange(first, last) : time(last));

/** `onshown` is called when the picture, or the lack of it, can be seen. */
export function picture(src, alt, onshown = () => {}) {
  if (!src) return element("div.picture.missing", element("span", "no picture"));
  const image = element("img", { source: src, alt, ...(!src.startsWith("/original") && { loading: "lazy", src }) });
  image.onload = () => (image.classList.toggle("tiny", image.naturalWidth < 64), onshown(), loadOriginals());
  image.onerror = () => (image.classList.add("failed"), onshown(), loadOriginals());
  return element("div.picture", image, element("span", "no picture"));
}

/** Originals may be slow, and must leave some of the browser's few connections to the status and the labels. */
const loading = new Set();
function loadOriginals() {
  for (const image of loading) if (image.complete) loading.delete(image);
  const waiting = [...document.querySelectorAll("dialog img:not([src])"), ...document.querySelectorAll("img:not([src])")];
  for (const image of waiting.slice(0, Math.max(0, 2 - loading.size))) loading.add(Object.assign(image, { src: image.source }));
}
new MutationObserver(loadOriginals).observe(document.body, { childList: true, subtree: true });

export const evidence = (found) => found && `/picture/${found.number}`;
export function pictureOf(image, status) {
  if (image.picture != null) return `/picture/${image.picture}`;
  return status.has_originals && image.number != null && `/original/${image.number}`;
}

export const figure = (content, title, note) =>
  element("figure", content, element("figcaption", element("b", title), note && element("span.note", note)));
export const badge = (kind, text = kind) => element(`span.badge.${kind}`, text);
export const empty = (title, advice) => element("div.empty", element("b", title), element("p.note", advice));
export const button = (text, onclick, kind = "", key = "") =>
  element(`button.${kind}`, { type: "button", onclick }, text, key && element("kbd", key));
export const options = (id, values) => element("datalist", { id }, values.map((value) => element("option", { value })));

export function more(shown, matching, onclick) {
  return shown < matching && element("p.more", `${number(shown)} of ${number(matching)} `, button("Show more", onclick));
}

export function noPictures(status) {
  const advice = "This log has no pictures. To keep them from now on, run the worker with --evidence.";
  return status.images > 0 && !status.has_evidence && !status.is_loading && element("p.hint", advice);
}

let toastTimer;
/** It holds no button, which might appear under a finger. */
export function toast(message, { isError = false, stays = false } = {}) {
  const box = Object.assign(document.getElementById("toast"), { textContent: message, className: isError ? "error" : "", hidden: false });
  clearTimeout(toastTimer);
  if (!stays) toastTimer = setTimeout(() => (box.hidden = true), isError ? 20000 : 5000);
}

export const complain = (error) => toast(error.message, { isError: true });

/** Returns a handler for a slow action, which says that it works, and takes no second click meanwhile. */
export function slowly(words, action) {
  let isBusy = false;
  return async () => {
    if (isBusy) return;
    isBusy = true;
    toast(words, { stays: true });
    await action().then(toast, complain);
    isBusy = false;
  };
}
