// The list of incidents, and one incident.

import { PAGE_SIZE, ask, badge, button, element, empty, figure, link, more, noPictures, picture, query, remembering, sentence, time, toast } from "./parts.js";
import { timeline } from "./timeline.js";

const stateOf = ({ closed }) => (closed == null ? badge("incident", "open") : badge("closed"));

function when({ since, opened, closed }) {
  const onset = since == null ? "" : `Began about ${time(since)}. `;
  const start = opened == null ? "Opened before this log begins" : `${onset}Opened ${time(opened)}`;
  return closed == null ? `${start}, and still open.` : `${start}, and closed ${time(closed)}.`;
}

export function incidentsScreen({ source }) {
  let most = PAGE_SIZE;
  const [list, end] = [element("div.list"), element("div")];
  const drawRows = remembering((incident) =>
    element("a.row", { href: link(`incident/${encodeURIComponent(incident.incident_id)}`) },
      incident.picture && picture(incident.picture.number, "The image that set it off"),
      element("div.body", element("p", stateOf(incident), " ", element("b", incident.sentence)), element("p.note", when(incident))),
    ));
  const drawEnd = remembering(([shown, matching]) =>
    matching ? element("div", more(shown, matching, () => ((most += PAGE_SIZE), update()))) : empty("No incidents.", "One opens when a source's images have changed for more than a moment."));

  async function update() {
    const { incidents, matching } = await ask(`incidents${query({ source, most })}`);
    drawRows(list, incidents);
    drawEnd(end, [[incidents.length, matching]]);
  }
  return { node: element("section", list, end), update };
}

export function incidentScreen(_, id) {
  const node = element("section.incident");
  const draw = remembering(([part, data]) => ({ heading, pictures, history, actions })[part](data));
  let status;

  async function update(latest) {
    status = latest;
    const { before, at_opening, at_end, timeline: bins, ...incident } = await ask(`incidents/${id}`);
    const { opened, closed, source } = incident;
    draw(node, [
      ["heading", incident],
      ["actions", incident],
      ["pictures", { before, at_opening, at_end, closed, has: status.has_pictures }],
      ["history", { bins, opened, closed, source }],
    ]);
  }

  function pictures({ before, at_opening, at_end, closed }) {
    const shown = (found, title) => found && figure(picture(found.number, title), title, time(found.time));
    const last = before.at(-1);
    const later = at_end && ![at_opening?.number, last?.number].includes(at_end.number) && at_end;
    if (!(last || at_opening || later)) return noPictures(status) || element("p.hint", "No picture of this incident was kept.");
    return element("div",
      element("div.pictures", shown(last, "Before"), shown(at_opening, "When it opened"), shown(later, closed == null ? "Latest" : "When it closed")),
      before.length > 1 && element("div.pictures.small", before.slice(0, -1).map((found) => shown(found, "Earlier"))),
    );
  }

  function actions({ closed, takes_accept, kind, accept_command }) {
    const canAccept = closed == null && takes_accept > 0 && kind !== "dead_letters";
    const what = kind === "silent" ? "If it was switched off on purpose" : "If the camera is meant to look like this now";
    const accept = button("Accept as normal", async () => {
      if (!confirm("The camera will forget how it looked before. This can't be undone.")) return;
      accept.disabled = true;
      toast("Asking the worker…");
      await ask(`incidents/${id}/accept`, {}).then(({ message }) => toast(message), (error) => {
        toast(error.message, { isError: true });
        accept.disabled = false;
      });
    }, "primary");
    return element("div.actions",
      closed == null && element("p", "If it is a fault, mend it. The incident closes by itself."),
      canAccept && !accept_command && element("p", `${what}: `, accept),
      canAccept && accept_command && [element("p", `${what}, accept it on the running worker:`), element("pre", accept_command)],
      closed == null && kind === "drift" && !takes_accept && element("p", "If the new images are harmless, mark their alerts fine, and refit."),
    );
  }
  return { node, update };
}

function heading(incident) {
  const { reasons, closing_reasons } = incident;
  return element("div",
    element("h1", incident.sentence),
    element("p", stateOf(incident), " ", when(incident), closing_reasons.map((reason) => ` ${sentence(reason)}.`)),
    reasons.length > 1 && element("p.note", `Also: ${reasons.slice(1).join("; ")}.`),
  );
}

function history({ bins, opened, closed, source }) {
  return element("div",
    element("h2", "Timeline"),
    bins ? timeline(bins, opened, closed) : element("p.note", "The log has no timed images of this source from then."),
    element("p", element("a", { href: link("alerts", { source, since: bins?.start, until: closed && closed + 1 }) }, "See its alerts")),
  );
}
