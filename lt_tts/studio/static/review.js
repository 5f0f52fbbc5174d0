// The Review screen: one page of clips at a time, and the list of changes that can be undone.

import { refreshState, request, state } from "./api.js";
import { ClipRow } from "./clip-row.js";
import { attempt, byId, formatCount, isShortcut, setText, showMessage } from "./dom.js";
import { stopPlaying } from "./player.js";

const MAX_UNDO_STEPS = 200;

const errorNotice = byId("review-error");

let isOpen = false;
let page = 0;
let rows = [];
// Once the user has changed a clip, the rows stay in place even if they no longer match the filter.
let keepsRows = false;
let shownRevision = null;
let latestLoad = 0;
// Changes are sent one after another, so that each starts from the result of the one before.
let pendingChanges = Promise.resolve();

export function enter() {
  isOpen = true;
  renderUndoBar();
  showPage(page);
}

export function leave() {
  isOpen = false;
}

export function render({ corpus }) {
  for (const input of byId("review-filter").querySelectorAll("input")) {
    setText(input.nextElementSibling, corpus.counts[input.value].toLocaleString("en"));
  }
  byId("review-tools").hidden = !corpus.counts.all;

  let measuring = null;
  if (corpus.measuring_error) {
    measuring = `The sound quality cannot be measured. ${corpus.measuring_error}`;
  } else if (corpus.unmeasured > 1) {
    measuring = `Measuring the sound quality: ${formatCount(corpus.unmeasured, "clip")} to go.`;
  }
  showMessage(byId("measuring"), measuring);
  const badRows = ["Some rows of metadata.csv give no clip:", ...corpus.bad_rows];
  showMessage(byId("bad-rows"), corpus.bad_rows.length ? badRows.join("\n") : null);

  if (isOpen && corpus.revision !== shownRevision) {
    // The banner for a lost connection reports a failure here.
    pendingChanges.then(loadClips).catch(() => {});
  }
}

export function handleKey(event) {
  if (!isShortcut(event)) return;
  const index = rows.findIndex((row) => row.element.contains(event.target));
  const press = (button) => button && !button.hidden && button.click();
  const action = {
    arrowdown: () => rows[index + 1]?.focus(),
    arrowup: () => rows[index - 1]?.focus(),
    a: () => press(rows[index]?.accept),
    x: () => press(rows[index]?.reject),
    u: undo,
  }[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
}

function showPage(number) {
  page = Math.max(0, number);
  keepsRows = false;
  return attempt(errorNotice, () => pendingChanges.then(loadClips));
}

async function loadClips() {
  const number = ++latestLoad;
  shownRevision = state.corpus.revision;
  const show = byId("review-filter").querySelector(":checked").value;
  const query = { show, search: byId("search").value, page };
  const result = await request("GET", "clips", { query });
  if (number !== latestLoad) return;

  const rowsById = new Map(rows.map((row) => [row.clip.id, row]));
  for (const clip of result.clips) rowsById.get(clip.id)?.show(clip);
  if (keepsRows || rows.some((row) => row.isEditing)) return;

  const showError = (message) => showMessage(errorNotice, message);
  const newRows = result.clips.map(
    (clip) => rowsById.get(clip.id) ?? new ClipRow(clip, changeClip, showError),
  );
  if (newRows.length !== rows.length || newRows.some((row, index) => row !== rows[index])) {
    const focused = document.activeElement;
    rows = newRows;
    byId("clips").replaceChildren(...rows.map((row) => row.element));
    focused.focus({ preventScroll: true });
  }
  renderPosition(result, query);
}

function renderPosition(result, query) {
  page = result.page;
  byId("pages").hidden = result.page_count < 2;
  if (document.activeElement !== byId("page")) byId("page").value = page + 1;
  setText(byId("page-count"), String(result.page_count));
  byId("previous-page").disabled = page === 0;
  byId("next-page").disabled = page + 1 === result.page_count;

  const isCorpusEmpty = !state.corpus.counts.all;
  let title = "No clips match";
  if (isCorpusEmpty) title = "There are no clips yet";
  else if (query.show === "problems" && !query.search) title = "No problems have been found";
  setText(byId("review-empty-title"), title);
  byId("review-empty-link").hidden = !isCorpusEmpty;
  byId("review-empty").hidden = result.total > 0;
  byId("review-keys").hidden = result.total === 0;
}

function enqueue(change) {
  pendingChanges = pendingChanges.then(() => attempt(errorNotice, change));
  pendingChanges.then(refreshState);
  return pendingChanges;
}

async function saveState(id, clipState) {
  keepsRows = true;
  latestLoad++;  // A list that was requested before this change is out of date.
  const result = await request("PUT", "clip", { query: { id }, body: clipState });
  rows.find((row) => row.clip.id === id)?.show(result.clip);
  return result.previous;
}

function changeClip(row, verb, computeState) {
  return enqueue(async () => {
    const { id } = row.clip;
    const previous = await saveState(id, computeState(row.clip.state));
    writeHistory([...readHistory(), { id, previous, description: `${verb} ${id}` }]);
  });
}

function undo() {
  enqueue(async () => {
    const history = readHistory();
    const change = history.pop();
    if (!change) return;
    await saveState(change.id, change.previous);
    writeHistory(history);
    rows.find((row) => row.clip.id === change.id)?.element.scrollIntoView({ block: "nearest" });
  });
}

// The history survives a reload. Its key names the corpus, since another may use the same address.
function readHistory() {
  return JSON.parse(sessionStorage.getItem(`history:${state.folder}`) ?? "[]");
}

function writeHistory(history) {
  sessionStorage.setItem(`history:${state.folder}`, JSON.stringify(history.slice(-MAX_UNDO_STEPS)));
  renderUndoBar();
}

function renderUndoBar() {
  const change = readHistory().at(-1);
  byId("undo-bar").hidden = !change;
  setText(byId("last-change"), change?.description ?? "");
}

async function turnPage(number) {
  stopPlaying();
  await showPage(number);
  rows[0]?.focus();
  scrollTo(0, 0);
}

/** Go to the next page. Clips that have left the filter make room for the next ones on this one. */
async function goToNextPage() {
  const shownIds = new Set(rows.map((row) => row.clip.id));
  if (keepsRows) await turnPage(page);
  if (rows.every((row) => shownIds.has(row.clip.id))) await turnPage(page + 1);
}

byId("review-filter").onchange = () => showPage(0);
byId("search").oninput = () => showPage(0);
byId("previous-page").onclick = () => turnPage(page - 1);
byId("next-page").onclick = goToNextPage;
byId("page").onchange = (event) => turnPage(Math.floor(event.target.valueAsNumber || 1) - 1);
byId("undo").onclick = undo;
