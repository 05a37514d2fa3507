// Builds elements. Text only ever becomes text nodes, so a job's names cannot become markup.

export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Sets what is between backticks as code.
export function prose(text) {
  const parts = text.split("`");
  if (parts.length % 2 === 0) return [text];
  return parts.map((part, i) => (i % 2 ? element("code", {}, part) : part));
}

export const note = (text) => element("p", { class: "note" }, ...prose(text));
export const controls = (...children) => element("div", { class: "controls" }, ...children);

export const bullets = (texts) =>
  element("ul", {}, ...texts.map((text) => element("li", {}, ...prose(text))));

export function button(label, onClick) {
  const node = element("button", { type: "button" }, label);
  node.addEventListener("click", onClick);
  return node;
}

// Calls `onChange` with the index of the option.
export function choice(label, options, onChange) {
  const select = element("select", {}, ...options.map((text) => element("option", {}, text)));
  select.addEventListener("change", () => onChange(select.selectedIndex));
  return element("label", {}, `${label} `, select);
}
