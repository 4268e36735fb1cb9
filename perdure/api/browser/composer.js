// @ts-check
// Where the customer writes: the text, its files, and the buttons to send and to stop.

/** @import { Client, StoredFile } from "./client.js" */
/** @import { Conversation } from "./conversation.js" */
/** @import { Words } from "./words.js" */
import { KeyedList, element, icon, iconButton } from "./elements.js";
import { ApiError, freshKey } from "./client.js";

/**
 * @typedef {object} ComposerOwner
 * @property {() => {client: Client, chat: Conversation} | undefined} session
 * @property {(work: () => unknown) => Promise<void>} act
 * @property {(problem: string) => void} complain
 * @property {() => void} redraw
 */

export class Composer {
  #words;
  #owner;
  #files = new KeyedList(element("div", { className: "files" }));
  /** @type {Set<{key: string, name: string, stop: AbortController}>} */
  #uploads = new Set();
  #send;
  #stop;
  #attach;

  /** @param {Words} words @param {ComposerOwner} owner @param {boolean} takesFiles */
  constructor(words, owner, takesFiles) {
    this.#words = words;
    this.#owner = owner;
    this.text = element("textarea", { rows: 1, placeholder: words.placeholder, ariaLabel: words.message, enterKeyHint: "send", readOnly: true });
    this.text.oninput = () => this.#change({ text: this.text.value });
    this.text.onkeydown = (event) => {
      // Enter also picks a candidate in a Chinese input method, which Safari tells only by this key code.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
      event.preventDefault();
      this.#submit();
    };
    const picker = element("input", { type: "file", multiple: true, hidden: true });
    picker.onchange = () => {
      for (const file of [...(picker.files ?? [])]) this.#upload(file);
      picker.value = "";
    };
    this.text.onpaste = ({ clipboardData }) => {
      // Text from an office program comes with a picture of itself.
      if (takesFiles && clipboardData && !clipboardData.getData("text/plain")) for (const file of clipboardData.files) this.#upload(file);
    };
    this.#attach = Object.assign(iconButton("attach", words.attach, () => picker.click()), { hidden: !takesFiles });
    this.#send = iconButton("send", words.send, () => this.#submit(), "primary");
    this.#stop = iconButton("stop", words.stop, () => this.#stopTurn(), "stop");
    const row = element("div", { className: "row" }, this.#attach, picker, this.text, this.#stop, this.#send);
    this.root = element("div", { className: "composer" }, this.#files.parent, row);
  }

  draw() {
    const chat = this.#owner.session()?.chat;
    const { text, files } = chat?.draft ?? { text: "", files: [] };
    if (this.text.value !== text) this.text.value = text;
    this.text.readOnly = !chat;
    this.text.style.height = "auto";
    this.text.style.height = `${this.text.scrollHeight}px`;
    this.#attach.disabled = !chat;
    this.#send.disabled = this.#uploads.size > 0 || !(text.trim() || files.length);
    this.#stop.hidden = !chat?.activeTurn;
    /** @type {[string, () => Element][]} */
    const chips = [];
    for (const file of files) chips.push([file.id, () => this.#chip(file.name, () => this.#detach(file))]);
    for (const { key, name, stop } of this.#uploads) {
      chips.push([key, () => this.#chip(`${name} · ${this.#words.uploading}`, () => stop.abort())]);
    }
    this.#files.show(chips);
  }

  /** @param {Partial<Conversation["draft"]>} changes */
  #change(changes) {
    const chat = this.#owner.session()?.chat;
    if (chat) chat.draft = { ...chat.draft, ...changes };
  }

  #submit() {
    if (this.#uploads.size) return;
    this.#owner.act(() => this.#owner.session()?.chat.send());
    // At once, or the next key would write the sent text back into the draft.
    this.draw();
  }

  #stopTurn() {
    const chat = this.#owner.session()?.chat;
    const turn = chat?.activeTurn;
    if (turn) this.#owner.act(() => chat.cancel(turn.id));
  }

  /** @param {string} name @param {() => void} remove */
  #chip(name, remove) {
    const button = iconButton("close", `${this.#words.remove} ${name}`, () => this.#owner.act(remove));
    return element("span", { className: "chip" }, icon("file"), element("span", {}, name), button);
  }

  /** @param {StoredFile} file */
  #detach(file) {
    this.#change({ files: this.#owner.session()?.chat.draft.files.filter(({ id }) => id !== file.id) ?? [] });
  }

  /** It goes up at once, so that the draft holds only its id and outlasts a reload. @param {File} file */
  async #upload(file) {
    const session = this.#owner.session();
    if (!session) return;
    const { client, chat } = session;
    const upload = { key: freshKey(), name: file.name, stop: new AbortController() };
    this.#uploads.add(upload);
    this.#owner.complain("");
    try {
      const { id, name, media_type } = await client.upload(file, { signal: upload.stop.signal, patience: 60 });
      const others = chat.draft.files.filter((other) => other.id !== id);
      chat.draft = { ...chat.draft, files: [...others, { id, name, media_type }] };
    } catch (error) {
      const cause = error instanceof ApiError && error.status === 413 ? this.#words.tooLarge : this.#words.notUploaded;
      if (!upload.stop.signal.aborted) this.#owner.complain(`${file.name} ${cause}`);
    }
    this.#uploads.delete(upload);
    this.#owner.redraw();
  }
}
