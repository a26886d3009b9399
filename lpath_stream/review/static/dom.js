// Builds and updates the page's nodes. Text only ever enters the page as a text node or an attribute's value.

const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onfocus", "onload", "onerror"];

/** element("a.card", {href}, child, ...). Children that are null, false or "" are left out. */
export function element(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  const { list, ...properties } = rest[0]?.constructor === Object ? rest.shift() : {};
  if (list) node.setAttribute("list", list);
  node.append(...present(rest));
  return Object.assign(node, properties);
}

export const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

/**
 * Makes a node's children look like these, but keeps the nodes that are there, and so a click, the focus or a selection.
 * A child with a `key` is matched by it, and the others by their order.
 */
export function draw(parent, ...children) {
  const old = [...parent.childNodes];
  const keyed = new Map(old.filter((node) => node.key != null).map((node) => [node.key, node]));
  const others = old.filter((node) => node.key == null);
  const nodes = present(children).map((child) => {
    const fresh = child instanceof Node ? child : document.createTextNode(child);
    const at = others.findIndex((node) => node.nodeName === fresh.nodeName);
    const match = fresh.key != null ? keyed.get(fresh.key) : at >= 0 && others.splice(at, 1)[0];
    return match ? update(match, fresh) : fresh;
  });
  arrange(parent, nodes);
}

function update(node, fresh) {
  if (!(node instanceof Element)) return node.data === fresh.data ? node : Object.assign(node, { data: fresh.data });
  if (node.nodeName === "IMG") return node.source === fresh.source ? node : fresh;
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (name === "style") node.style.cssText = fresh.style.cssText; // the page's policy forbids the attribute
    else if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  for (const name of HANDLERS) node[name] = fresh[name];
  if (node.nodeName === "INPUT" && node !== document.activeElement) node.value = fresh.value;
  draw(node, [...fresh.childNodes]);
  return node;
}

/** Moving a node takes its focus and its click away, so the others move around the one that is in use. */
function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!wanted.has(node)) node.remove();
  const held = parent.querySelector(":scope > :active") ?? parent.querySelector(":scope > :focus-within");
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === held || node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** Returns live items in their new order, but for the one under the pointer, which keeps its place. */
export function pinned(parent, items, keyOf) {
  const held = parent.querySelector(":scope > :active, :scope > :hover");
  const item = held && items.find((one) => keyOf(one) === held.key);
  if (!item) return items;
  return items.filter((one) => one !== item).toSpliced([...parent.children].indexOf(held), 0, item);
}

export function sized(name, property, share, ...content) {
  const node = element(name, ...content);
  node.style[property] = `${100 * share}%`;
  return node;
}
