// Follows a conversation's events, and sends messages. The server draws the transcript; only the text in flight is ours.
"use strict";

const composer = document.getElementById("composer");
const streaming = document.getElementById("streaming");
const scroller = document.querySelector(".scroller");
const transcript = () => document.getElementById("transcript");
let source, turn, pinned = true, refreshing;

function show() {
  const busy = ["queued", "running"].includes(transcript().dataset.status);
  const stored = all("[data-turn]").some((message) => turn && message.dataset.turn === turn);
  streaming.hidden = !busy || stored;
  if (stored) streaming.firstElementChild.textContent = "";
  if (composer) {
    composer.elements.stop.hidden = !busy;
    composer.elements.user.readOnly = Boolean(transcript().dataset.events);
  }
  if (scroller && pinned) scroller.scrollTop = scroller.scrollHeight;
}

function refreshSoon() {
  refreshing ??= setTimeout(() => {
    refreshing = null;
    refresh();
  }, 40);
}

function follow() {
  if (source || !transcript().dataset.events) return;
  source = new EventSource(transcript().dataset.events);
  const text = streaming.firstElementChild;
  const on = (types, handle) => types.split(" ").forEach((type) => source.addEventListener(type, (e) => handle(JSON.parse(e.data))));
  on("turn.started reset", (event) => {
    turn = event.turn_id;
    text.textContent = "";
  });
  on("delta", (event) => {
    text.append(event.text);
    show();
  });
  on("turn.started turn.waiting turn.completed turn.failed turn.cancelled tool.called tool.finished plan.updated review.closed notice", refreshSoon);
  // The browser reconnects by itself after a dropped connection, but gives up after an error status.
  source.onerror = () => {
    if (source.readyState !== EventSource.CLOSED) return;
    setTimeout(async () => {
      await refresh().catch(() => null);
      source = null;
      text.textContent = "";
      follow();
    }, 2000);
  };
}

let unsent;
async function send() {
  const { content, files, user, attached } = composer.elements;
  const blocks = content.value.trim() ? [{ type: "text", text: content.value.trim() }] : [];
  if (composer.ariaBusy === "true" || (!blocks.length && !files.files.length)) return;
  composer.ariaBusy = "true";
  try {
    // Sending the same again after a failure keeps its key, and so cannot make two turns.
    const signature = JSON.stringify([content.value, user.value, attached.value]);
    if (unsent?.signature !== signature) unsent = { signature, key: freshKey() };
    for (const [index, file] of [...files.files].entries()) {
      const form = new FormData();
      form.append("file", file);
      if (user.value) form.append("user", user.value);
      const stored = await api("POST", "/v1/files", form, { "Idempotency-Key": `${unsent.key}-${index}` });
      blocks.push({ type: stored.media_type.startsWith("image/") ? "image" : "file", file: stored.id });
    }
    // A browser that cannot tell its zone says "Etc/Unknown".
    const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
    const timezone = timeZone && timeZone !== "Etc/Unknown" ? timeZone : null;
    const body = JSON.stringify({ content: blocks, user: user.value || null, timezone });
    await api("POST", `${composer.dataset.path}/messages?wait=false`, body, { "Idempotency-Key": unsent.key });
    content.value = files.value = attached.value = "";
    unsent = null;
    pinned = true;
    await refresh();
  } catch (error) {
    toast(error.message);
  } finally {
    composer.ariaBusy = "false";
  }
}

if (composer) {
  const { content, files, attached, stop } = composer.elements;
  composer.addEventListener("submit", (event) => {
    event.preventDefault();
    send();
  });
  content.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send();
  });
  files.addEventListener("change", () => (attached.value = [...files.files].map((file) => file.name).join(", ")));
  stop.addEventListener("click", () => api("POST", `${composer.dataset.path}/cancel`).catch((error) => toast(error.message)));
  scroller.addEventListener("scroll", () => (pinned = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60));
}

document.addEventListener("refreshed", () => {
  follow();
  show();
});
follow();
show();
