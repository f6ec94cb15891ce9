// Keys press whatever carries a matching data-key. Every page also works without this script.
const FIELDS = "input, textarea, select";
// Where there is a feedback box, a key acts only if no other follows it, since that is typing.
const PAUSE_MS = 500;
const feedback = document.querySelector("#feedback");
let leaving = false;
let pending = null;

function shortcutFor(event) {
  // In a layout with no Latin letters, a key is known by its place.
  const place = event.code === "Slash" ? "/" : event.code.replace(/^Key/, "");
  const key = /^[ -~]$/.test(event.key) ? event.key : place;
  return document.querySelector(`[data-key="${CSS.escape(key.toLowerCase())}"]`);
}

function focusAtEnd(field) {
  field.focus();
  field.setSelectionRange(field.value.length, field.value.length);
}

function cancelPending() {
  const typed = pending?.key ?? "";
  clearTimeout(pending?.timer);
  pending?.target.classList.remove("armed");
  pending = null;
  return typed;
}

function startTyping(text) {
  feedback.value += (/\S$/.test(feedback.value) ? " " : "") + text;
  focusAtEnd(feedback);
  keepDraft();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || leaving) return;
  if (event.target.matches(FIELDS)) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  // A held key must not answer items that nobody has read.
  if (event.repeat || event.key === "Shift") return;
  const earlier = cancelPending();
  if ([...event.key].length > 1 || (event.key === " " && !earlier)) return;
  const target = shortcutFor(event);
  if (feedback && (earlier || !target || (event.shiftKey && event.key !== "/"))) {
    event.preventDefault();
    return startTyping(earlier + event.key);
  }
  if (!target) return;
  event.preventDefault();
  if (target.matches(FIELDS)) return focusAtEnd(target);
  if (!feedback) return target.click();
  target.classList.add("armed");
  const timer = setTimeout(() => (cancelPending(), target.click()), PAUSE_MS);
  pending = { key: event.key, target, timer };
});
document.addEventListener("pointerdown", cancelPending);

// Unsent feedback is kept for as long as the tab is open, or until its review is saved.
function drafts(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null; // The browser allows no storage, or it is full.
  }
}

function keepDraft() {
  const after = document.querySelector(".last [name=review]")?.value ?? "";
  const draft = JSON.stringify({ text: feedback.value, after });
  drafts((kept) => kept.setItem(`draft:${feedback.dataset.item}`, draft));
}

function draftFor(item) {
  return drafts((kept) => JSON.parse(kept.getItem(`draft:${item}`)));
}

const saved = document.querySelector(".last");
if (saved && draftFor(saved.dataset.item)?.after !== saved.elements.review.value) {
  drafts((kept) => kept.removeItem(`draft:${saved.dataset.item}`));
}
if (feedback) {
  feedback.value = draftFor(feedback.dataset.item)?.text ?? feedback.value;
  feedback.addEventListener("input", keepDraft);
}

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) return event.preventDefault();
  // A control that is named "action" hides the form's property of that name.
  if (event.target.getAttribute("action")?.endsWith("/sign-out")) drafts((kept) => kept.clear());
  leaving = true;
});

window.addEventListener("pageshow", () => (leaving = false));

// On a phone, the filters would push the results off the first screen.
if (matchMedia("(max-width: 860px)").matches) {
  for (const section of document.querySelectorAll("[data-closed-when-narrow]")) section.open = false;
}

// On a phone the navigation scrolls sideways, and the current page may be out of sight.
const current = document.querySelector(".top [aria-current]");
if (current) current.parentElement.scrollLeft = current.offsetLeft - innerWidth / 2;
