// Everything reaches the page through these functions, as text and never as markup.

// Characters that would be invisible, or would reorder their neighbours.
const unseen = /([^\P{Cc}\n\t]|[\p{Cf}\p{Zl}\p{Zp}])/u;

function visible(text) {
  return String(text).split(unseen).map((part, i) => {
    if (i % 2 === 0) return part;
    const mark = document.createElement('span');
    mark.className = 'unseen';
    mark.textContent = 'U+' + part.codePointAt(0).toString(16).toUpperCase().padStart(4, '0');
    return mark;
  });
}

// fill replaces an element's content. It skips false, null and undefined.
export function fill(element, ...children) {
  const content = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) content.append(child);
    else if (child || child === 0) visible(child).forEach(part => content.append(part));
  }
  element.replaceChildren(content);
  return element;
}

// update is fill for text that is often the same, so that a selection in it survives.
export function update(element, text) {
  if (element.shown !== text) fill(element, element.shown = text);
}

// h('a.card', {href}, 'text') makes an element.
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  return fill(element, children);
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, children);
}

export const $ = id => document.getElementById(id);
export const number = n => n.toLocaleString('en');
export const compact = n => n.toLocaleString('en', {notation: 'compact'});
export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const clock = at => new Date(at).toLocaleString(undefined, {dateStyle: 'medium', timeStyle: 'medium'});

export function duration(ms) {
  for (const [size, unit] of [[864e5, 'd'], [36e5, 'h'], [6e4, 'min'], [1e3, 's']]) {
    if (ms >= size) return `${+(ms / size).toFixed(ms < 10 * size ? 1 : 0)} ${unit}`;
  }
  return `${Math.round(ms)} ms`;
}

export function ago(at) {
  const ms = Date.now() - new Date(at);
  if (new Date(at).getFullYear() <= 1) return 'at an unknown time';
  return ms < 5000 ? 'just now' : duration(ms) + ' ago';
}

export function toast(text, failed) {
  const note = h(failed ? 'div.failed' : 'div', {}, text, h('button.quiet', {onclick: () => note.remove(), ariaLabel: 'Dismiss'}, '✕'));
  fill($('toast'), note);
  if (!failed) setTimeout(() => note.remove(), 8000);
}
