// Building and updating elements. Text only ever becomes a text node, never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

// Its id says all that it does, so that a button which looks the same is the same.
export const button = (text, id, onclick) => element("button", { id, onclick }, text);

export function table(headings, rows, empty) {
  if (!rows.length) return element("p", { className: "quiet" }, empty);
  const row = (tag) => (cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  const head = element("thead", {}, row("th")(headings));
  return element("table", {}, head, element("tbody", {}, rows.map(row("td"))));
}

// Leaves alone what has not changed, and keeps the keyboard where it was.
export function fill(parent, ...children) {
  const nodes = children.flat().filter(Boolean);
  const old = [...parent.children];
  if (nodes.length === old.length && nodes.every((node, n) => node.isEqualNode(old[n]))) return;
  const focused = parent.contains(document.activeElement) && document.activeElement.id;
  parent.replaceChildren(...nodes);
  if (focused) byId(focused)?.focus({ preventScroll: true });
}
