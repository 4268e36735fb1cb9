// What every page needs: calling the API from forms, refreshing live parts, times, and preferences.
"use strict";

// Where the API is mounted.
const { prefix } = document.body.dataset;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

let toastTimer;
function toast(text) {
  const box = Object.assign(document.getElementById("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.hidden = true), 8000);
}

async function api(method, path, body, headers = {}) {
  headers = { "X-CSRF-Token": document.body.dataset.csrf, ...headers };
  if (typeof body === "string") headers["Content-Type"] = "application/json";
  const response = await fetch(prefix + path, { method, body, headers }).catch(() => null);
  const reply = await response?.json().catch(() => null);
  if (!response?.ok || !reply) throw new Error(reply?.detail ?? document.body.dataset.offline);
  return reply;
}

// Numbers and JSON go as they were typed, so that no amount passes through a float.
class Typed {
  constructor(text) {
    JSON.parse(text);
    this.text = text;
  }
}

function written(value) {
  if (value instanceof Typed) return value.text;
  if (typeof value !== "object" || Array.isArray(value)) return JSON.stringify(value);
  return `{${Object.entries(value).map(([name, item]) => `${JSON.stringify(name)}:${written(item)}`)}}`;
}

function valueOf({ value, dataset: { kind } }) {
  if (kind === "words") return value.split(/[\s,，]+/).filter(Boolean);
  if (kind === "number") value = value.replace(/^(-?)0*(?=\d)/, "$1").replace(/^(-?)\./, "$10.");
  return kind === "number" || kind === "json" ? new Typed(value || "null") : value;
}

function bodyOf(form, button) {
  const body = button?.name ? { [button.name]: button.value } : {};
  for (const field of all("input[name], select[name], textarea[name]", form)) {
    const [name, inner] = field.name.split(/\.(.*)/s);
    if (field.type === "checkbox") {
      if (field.checked) (body[name] ??= []).push(field.value);
    } else if (field.value !== (field.dataset.initial ?? "") && (field.dataset.with ?? button?.value) === button?.value) {
      if (inner) (body[name] ??= {})[inner] = valueOf(field);
      else body[name] = valueOf(field);
    }
  }
  return body;
}

async function submit(form, button) {
  const { api: call, confirm: question, then, show } = form.dataset;
  if (form.ariaBusy === "true" || (question && !confirm(question))) return;
  form.ariaBusy = "true";
  try {
    const [method, path] = call.split(" ");
    const reply = await api(method, path, method === "POST" ? written(bodyOf(form, button)) : undefined);
    if (show) {
      form.querySelector("output").value = reply[show];
      form.querySelector("[data-shown]").hidden = false;
      await refresh();
    } else if (then) location.assign(then.replace("{id}", encodeURIComponent(reply.id)));
    else location.reload();
  } catch (error) {
    toast(error.message);
  } finally {
    form.ariaBusy = "false";
  }
}

// Fetches the page again, and swaps in each part marked data-live that has changed.
let latest = 0;
const served = new Map();
async function refresh() {
  const turn = ++latest;
  const response = await fetch(location.href).catch(() => null);
  if (response?.status === 401) return location.reload();
  const page = response?.ok && new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page || turn !== latest) return;
  for (const old of all("[data-live]")) {
    const part = page.getElementById(old.id);
    if (!part || served.get(old.id) === part.outerHTML) continue;
    served.set(old.id, part.outerHTML);
    const focused = all("a, button, summary", old).indexOf(document.activeElement);
    for (const open of all("details[open][id]", old)) page.getElementById(open.id)?.setAttribute("open", "");
    old.replaceWith(part);
    all("a, button, summary", part)[focused]?.focus({ preventScroll: true });
  }
  showTimes();
  document.dispatchEvent(new Event("refreshed"));
}

async function poll() {
  const seconds = document.querySelector("[data-poll]")?.dataset.poll;
  if (!seconds) return;
  await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  if (!document.hidden) await refresh().catch(() => null);
  poll();
}

function showTimes() {
  const language = document.documentElement.lang;
  const relative = new Intl.RelativeTimeFormat(language, { numeric: "auto" });
  for (const time of all("time")) {
    const date = new Date(time.dateTime);
    const seconds = (date - Date.now()) / 1000;
    const [unit, size] = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, s]) => Math.abs(seconds) >= s) ?? [];
    time.title = date.toLocaleString(language);
    if (Math.abs(seconds) > 30 * 86400) time.textContent = date.toLocaleDateString(language);
    else time.textContent = unit ? relative.format(Math.round(seconds / size), unit) : document.body.dataset[seconds > 5 ? "soon" : "recent"];
  }
}

function prefer(name, value) {
  document.cookie = `perdure_${name}=${value}; path=${prefix}/console; max-age=31536000; samesite=lax`;
}

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.api) return;
  event.preventDefault();
  submit(event.target, event.submitter);
});

// Enter in a field must not approve a payment.
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("[data-deliberate] input")) event.preventDefault();
});

document.addEventListener("click", ({ target }) => {
  const root = document.documentElement;
  const language = target.closest("[data-language]")?.dataset.language;
  if (language) {
    prefer("language", language);
    location.reload();
  } else if (target.closest("[data-toggle-theme]")) {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    prefer("theme", (root.dataset.theme = dark ? "light" : "dark"));
  }
  const step = target.closest(".graph a")?.getAttribute("href");
  if (step) document.getElementById(step.slice(1))?.setAttribute("open", "");
});

window.navigation?.addEventListener("navigate", (event) => {
  const { pathname } = new URL(event.destination.url);
  if (!event.hashChange && pathname.startsWith(`${prefix}/console`)) document.body.classList.add("leaving");
});
addEventListener("pageshow", () => document.body.classList.remove("leaving"));

for (const part of all("[data-live]")) served.set(part.id, part.outerHTML);
document.querySelector(".side [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
showTimes();
setInterval(showTimes, 30000);
poll();
