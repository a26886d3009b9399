// The list of incidents, and one incident.

import { draw, element, pinned } from "./dom.js";
import { PAGE_SIZE, badge, button, complain, empty, evidence, figure, incidentLink, link, listed, kindOf, more, noPictures, picture, sentence, slowly, time } from "./parts.js";
import { ask, query } from "./server.js";
import { timeline } from "./timeline.js";

const stateOf = ({ closed, ending }) => (closed == null ? badge("incident", "open") : badge("closed", ending));
const shown = (found, title) => found && figure(picture(evidence(found), title), title, time(found.time));

function when({ since, opened, closed }) {
  const onset = since == null ? "" : `Began about ${time(since)}. `;
  const start = opened == null ? "Opened before this log begins" : `${onset}Opened ${time(opened)}`;
  return closed == null ? `${start}, and still open.` : `${start}, and closed ${time(closed)}.`;
}

export function incidentsScreen({ source }) {
  let most = PAGE_SIZE;
  const [list, end] = [element("div.list"), element("div")];
  const row = (incident) =>
    element("a.row", { href: incidentLink(incident), key: incident.incident_id },
      incident.picture && picture(evidence(incident.picture), "The image that set it off"),
      element("div.body", element("p", stateOf(incident), " ", element("b", incident.sentence)), element("p.note", when(incident))),
    );

  async function update() {
    const { incidents, matching } = await ask(`incidents${query({ source, most })}`);
    draw(list, pinned(list, incidents, (incident) => incident.incident_id).map(row));
    const none = empty("No incidents.", "One opens when a source's images have changed for more than a moment.");
    draw(end, matching ? more(incidents.length, matching, () => ((most += PAGE_SIZE), update().catch(complain))) : none);
  }
  return { node: element("section", list, end), update };
}

export function incidentScreen(_, id) {
  const [page, dialog] = [element("div"), element("dialog.question")];

  /** It shows the faults and the view as they are now, and the server refuses if the faults have changed since. */
  function askToAccept(incident) {
    const closing = incident.open_incidents.filter((one) => one.takes_accept);
    const accept = slowly("Asking the worker…", async () => {
      dialog.close();
      return (await ask(`incidents/${id}/accept`, { shown: closing.map((one) => one.incident_id) })).message;
    });
    const yes = button(closing.length > 1 ? `Accept all ${closing.length}` : "Accept", (event) => event.detail <= 1 && accept(), "primary");
    dialog.replaceChildren();
    draw(dialog,
      element("h1", "Accept as normal?"),
      consequences(incident),
      element("p", "What was normal before is forgotten. This can't be undone."),
      element("div.steps", button("Cancel", () => dialog.close()), yes),
    );
    dialog.showModal();
  }

  function actions(incident) {
    const { closed, takes_accept, kind, accept_command, open_incidents } = incident;
    if (closed != null) return element("div.actions");
    const others = open_incidents.filter((one) => one.incident_id !== incident.incident_id);
    const what = { silent: "If it was switched off on purpose", confidence: "If the model is meant to be this sure now" }[kind] ?? "If the camera is meant to look like this now";
    return element("div.actions",
      others.length > 0 && element("p.hint", "Also open for this source: ", listed(others.map((one) => element("a", { href: incidentLink(one) }, kindOf(one)))), "."),
      element("p", "If it is a fault, mend it. The incident closes by itself."),
      takes_accept && !accept_command && element("p", `${what}: `, button("Accept as normal…", () => askToAccept(incident), "primary")),
      takes_accept && accept_command && [
        element("p", `${what}, accept it on the running worker.`, others.some((one) => one.takes_accept) && " That also accepts its other faults, and the latest view below."),
        element("pre", accept_command),
      ],
      kind === "drift" && element("p", "If the new images are harmless, mark them fine, and refit."),
    );
  }

  async function update(status) {
    const incident = await ask(`incidents/${id}`);
    draw(page, heading(incident), actions(incident), pictures(incident, status), history(incident));
  }
  return { node: element("section.incident", page, dialog), update, returned: () => dialog.close() };
}

function consequences({ open_incidents, at_end, is_camera }) {
  return [
    element("p", "This accepts all that is open for the source:"),
    element("ul", open_incidents.filter((one) => one.takes_accept).map((one) => element("li", one.sentence))),
    is_camera > 0 && (shown(at_end, "Its latest picture: the view that will be accepted") ?? element("p.hint", "No picture of its view was kept. Look at the camera first.")),
  ];
}

function heading(incident) {
  const { reasons, closing_reasons } = incident;
  return element("div",
    element("h1", incident.sentence),
    element("p", stateOf(incident), " ", when(incident), closing_reasons.map((reason) => ` ${sentence(reason)}.`)),
    reasons.length > 1 && element("p.note", `Also: ${reasons.slice(1).join("; ")}.`),
  );
}

function pictures({ before, at_opening, at_end, examples, closed }, status) {
  const last = before.at(-1);
  const later = at_end && ![at_opening?.number, last?.number].includes(at_end.number) && at_end;
  if (!(last || at_opening || later)) return element("div", noPictures(status) || element("p.hint", "No picture of this incident was kept."));
  const small = [...examples.map((found) => shown(found, "Affected")), ...before.slice(0, -1).map((found) => shown(found, "Also before"))];
  return element("div",
    element("div.pictures", shown(last, "Before"), shown(at_opening, "When it opened"), shown(later, closed == null ? "Latest" : "When it closed")),
    element("div.pictures.small", small),
  );
}

function history({ timeline: bins, since, opened, closed, source, is_camera }) {
  const whose = { source: source || null, until: closed && closed + 1 };
  return element("div",
    element("h2", "Timeline"),
    bins ? timeline(bins, opened, closed) : element("p.note", "The log has no timed images of this source from then."),
    element("p.steps",
      element("a", { href: link("alerts", { ...whose, since: bins?.start }) }, "See its alerts"),
      !is_camera && element("a.groups", { href: link("new", { ...whose, since: since ?? bins?.start }) }, "See what is new in it"),
    ),
  );
}
