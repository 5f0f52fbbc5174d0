// Helpers for the page's elements. Text is only ever set as text, and never parsed as HTML.

export function byId(id) {
  return document.getElementById(id);
}

/** Create an element. Children may be elements or strings. */
export function create(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Set an element's text, unless it has that text. A change would clear the user's selection. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Show a message in an element, or hide the element if there is none. */
export function showMessage(element, message) {
  setText(element, message ?? "");
  element.hidden = !message;
}

export function setBadge(element, text, tone = "") {
  setText(element, text);
  element.className = `badge ${tone}`;
}

/** Run `action`, and show its error, if any, in `errorElement`. Return whether it succeeded. */
export async function attempt(errorElement, action) {
  showMessage(errorElement, null);
  try {
    await action();
    return true;
  } catch (error) {
    showMessage(errorElement, error.message);
    return false;
  }
}

/** Return whether a key press is free to be a shortcut. */
export function isShortcut(event) {
  const isTyping = event.target.closest("input, textarea, select, dialog");
  return !isTyping && !event.ctrlKey && !event.metaKey && !event.altKey;
}

export function formatDuration(seconds) {
  const whole = Math.floor(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
}

export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
