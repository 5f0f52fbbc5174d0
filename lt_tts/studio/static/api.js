// Requests to the studio's server, and the state that it reports.

const UNREACHABLE =
  "The studio's server does not answer. Start it again with the same command. Everything that was saved is safe.";
const POLL_MILLISECONDS = 1000;

/** The latest answer of /api/state. */
export let state = null;

const stateListeners = [];
const connectionListeners = [];
let latestRefresh = 0;

export function url(path, query = {}) {
  const parameters = new URLSearchParams(query).toString();
  return `/api/${path}${parameters ? "?" : ""}${parameters}`;
}

/** Send a request whose body is a Blob or plain data. Return its JSON, or else a Blob. */
export async function request(method, path, { query, body } = {}) {
  const options = { method, body };
  if (body && !(body instanceof Blob)) {
    options.body = JSON.stringify(body);
    options.headers = { "Content-Type": "application/json" };
  }
  let response;
  let content;
  try {
    response = await fetch(url(path, query), options);
    const isJson = response.headers.get("Content-Type") === "application/json";
    content = await (isJson ? response.json() : response.blob());
  } catch {
    throw new Error(UNREACHABLE);
  }
  if (!response.ok) throw new Error(content.error ?? `The request failed (${response.status}).`);
  return content;
}

/** Upload a file. Unlike fetch, XMLHttpRequest reports the progress of an upload. */
export function upload(file, signal, onProgress = () => {}) {
  if (file.size > state.limits.upload_bytes) {
    const advice = "Split it, or save it as FLAC or MP3.";
    throw new Error(`${file.name} is over the limit of ${state.limits.upload}. ${advice}`);
  }
  return new Promise((resolve, reject) => {
    const transfer = new XMLHttpRequest();
    transfer.open("PUT", url("uploads", { name: file.name }));
    transfer.responseType = "json";
    transfer.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    transfer.onload = () => {
      if (transfer.status === 200) resolve();
      else reject(new Error(transfer.response?.error ?? `The upload failed (${transfer.status}).`));
    };
    transfer.onerror = () => reject(new Error(UNREACHABLE));
    transfer.onabort = () => reject(new Error("The upload was canceled."));
    signal.addEventListener("abort", () => transfer.abort());
    transfer.send(file);
  });
}

/** Call `listener` with the state each time that it is fetched. */
export function onState(listener) {
  stateListeners.push(listener);
}

/** Call `listener` after each attempt to fetch the state, with its error message or null. */
export function onConnection(listener) {
  connectionListeners.push(listener);
}

export async function refreshState() {
  const number = ++latestRefresh;
  let answer;
  let message = null;
  try {
    answer = await request("GET", "state");
  } catch (error) {
    message = error.message;
  }
  // An earlier request may be answered after a later one.
  if (number !== latestRefresh) return;
  for (const listener of connectionListeners) listener(message);
  if (message) return;
  state = answer;
  for (const listener of stateListeners) listener(state);
}

export async function pollState() {
  for (;;) {
    if (!document.hidden || !state) await refreshState().catch(reportError);
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
  }
}

export function isActive(job) {
  return job?.state === "running" || job?.state === "stopping";
}
