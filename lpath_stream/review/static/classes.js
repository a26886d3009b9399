// The box in which a person gives an image's true class.

import { element } from "./dom.js";
import { options, toast } from "./parts.js";
import { ask } from "./server.js";

export const knownClasses = async () => options("classes", await ask("classes"));

export function classInput({ id, sha, true_class }, onsaved) {
  const input = element("input", { value: true_class ?? "", list: "classes", autocomplete: "off", maxLength: 200, ariaLabel: "Its true class", placeholder: "true class" });
  input.onchange = async ({ target }) => {
    // While it is being typed in, a box keeps its text, and must not claim to have shown a newer class.
    const shown = "shown" in target ? target.shown : true_class;
    await ask("classes", { id, sha, true_class: target.value, shown }).then(
      (saved) => ((target.shown = saved.true_class), toast(saved.true_class ? "Saved its class." : "Cleared its class.")),
      (error) => toast(`Not saved. ${error.message}`, { isError: true }),
    );
    onsaved();
  };
  input.onfocus = ({ target }) => (target.shown = true_class);
  return input;
}
