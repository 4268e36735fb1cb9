// Uploads documents one at a time, and follows each until it is indexed.
"use strict";

const zone = document.getElementById("upload");

// fetch cannot report how much has been sent.
function post(form, progress) {
  return new Promise((resolve, reject) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    request.open("POST", prefix + "/v1/rag/index");
    request.setRequestHeader("X-CSRF-Token", document.body.dataset.csrf);
    request.upload.onprogress = (event) => (progress.value = event.loaded / event.total);
    request.onloadend = () => {
      if (request.status === 202) resolve(request.response);
      else reject(new Error(request.response?.detail ?? document.body.dataset.offline));
    };
    request.send(form);
  });
}

function lineFor(file) {
  const line = zone.querySelector("template").content.firstElementChild.cloneNode(true);
  const words = JSON.parse(zone.dataset.words);
  line.querySelector(".name").textContent = file.name;
  document.getElementById("uploads").append(line);
  return {
    progress: line.querySelector("progress"),
    say(status, { error, unreadable_pages: pages, unread = [] } = {}) {
      Object.assign(line.querySelector(".badge"), { className: `badge ${status}`, textContent: words[status] });
      const gaps = pages ? [`${words.unreadable}: ${pages.join(", ")}`, ...unread] : unread;
      const notes = (error ? [error.message] : gaps).map((text) => Object.assign(document.createElement("small"), { textContent: text }));
      line.querySelector(".notes").replaceChildren(...notes);
      this.progress.hidden = !["sending", "queued"].includes(status);
      this.progress.removeAttribute("value");
    },
  };
}

async function followJob(job, line) {
  while (job.status !== "completed") {
    line.say("queued", job);
    if (job.error) await new Promise((resolve) => setTimeout(resolve, 2000));
    job = await api("GET", `/v1/rag/jobs/${job.id}?wait=true`).catch((error) => ({ ...job, error }));
  }
  line.say(job.data[0].status, job.data[0]);
  await refresh();
}

async function upload(files) {
  const folder = zone.elements.folder.value.trim().replace(/^\/*/, "/").replace(/\/*$/, "/");
  const lines = files.map(lineFor);
  lines.forEach((line) => line.say("sending"));
  for (const [index, file] of files.entries()) {
    const form = new FormData();
    form.append("path", folder + file.name);
    form.append("file", file);
    try {
      followJob(await post(form, lines[index].progress), lines[index]);
    } catch (error) {
      lines[index].say("failed", { error });
    }
  }
}

if (zone) {
  zone.addEventListener("submit", (event) => event.preventDefault());
  zone.elements.files.addEventListener("change", ({ target }) => {
    upload([...target.files]);
    target.value = "";
  });
  for (const type of ["dragover", "dragleave", "drop"]) {
    zone.addEventListener(type, (event) => {
      event.preventDefault();
      zone.classList.toggle("over", type === "dragover");
      if (type === "drop") upload([...event.dataTransfer.files]);
    });
  }
}
