// The dialogs for the user's own text and for uploads, and the language fields.

import { onState, refreshState, request, upload } from "./api.js";
import { attempt, byId, setText, showMessage } from "./dom.js";
import { loadScript } from "./record.js";

const languageFields = document.querySelectorAll("input.language");
let shownLanguage;

/** Save the language in the field that `container` holds. */
export function saveLanguage(container) {
  const language = container.querySelector("input.language").value;
  return request("PUT", "language", { body: { language } });
}

/** Open `dialog` with `opener`. `submit` receives a signal that is aborted if the user cancels. */
function setUpDialog(dialog, opener, submit) {
  const errorNotice = dialog.querySelector(".error");
  const submitButton = dialog.querySelector(".primary");
  let controller = null;

  opener.onclick = () => {
    showMessage(errorNotice, null);
    dialog.showModal();
  };
  dialog.querySelector(".close").onclick = () => dialog.close();
  dialog.onclose = () => controller?.abort();
  dialog.querySelector("form").onsubmit = async (event) => {
    event.preventDefault();
    controller = new AbortController();
    submitButton.disabled = true;
    await attempt(errorNotice, async () => {
      await saveLanguage(dialog);
      await submit(controller.signal);
      for (const input of dialog.querySelectorAll("[type=file]")) input.value = "";
      dialog.close();
      await refreshState();
    });
    submitButton.disabled = false;
  };
}

async function setScript(file) {
  await request("PUT", "script", { body: { file } });
  await loadScript();
}

setUpDialog(byId("script-dialog"), byId("open-script"), async (signal) => {
  const file = byId("script-file").files[0] ?? new File([byId("script-text").value], "pasted.txt");
  await upload(file, signal);
  await setScript(file.name);
});

byId("reset-script").onclick = () => {
  const dialog = byId("script-dialog");
  attempt(dialog.querySelector(".error"), async () => {
    await setScript(null);
    dialog.close();
  });
};

setUpDialog(byId("upload-dialog"), byId("open-upload"), async (signal) => {
  const [recording] = byId("upload-audio").files;
  const [text] = byId("upload-text").files;
  const bar = byId("upload-progress");
  Object.assign(bar, { hidden: false, value: 0 });
  try {
    if (text) await upload(text, signal);
    await upload(recording, signal, (fraction) => (bar.value = fraction));
    await request("POST", "jobs/prepare", { body: { recording: recording.name, text: text?.name } });
  } finally {
    bar.hidden = true;
  }
});

onState((state) => {
  setText(byId("upload-limit"), state.limits.upload);
  if (state.language === shownLanguage) return;
  shownLanguage = state.language;
  for (const field of languageFields) field.value = state.language ?? "";
});
