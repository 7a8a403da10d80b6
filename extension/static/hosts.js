// The explorer outside JupyterLab: on a page of its own, and in an anywidget.
import { mount } from "./explorer.js";

export function unwrap(reply) {
  if ("error" in reply) throw new Error(reply.error);
  return reply.result;
}

export function showPage(loadPanel) {
  const blank = document.documentElement.cloneNode(true);
  const page = (payload) => {
    blank.querySelector("#msnb-payload").textContent = JSON.stringify(payload).replaceAll("<", "\\u003c");
    return "<!doctype html>\n" + blank.outerHTML;
  };
  const ask = () => Promise.reject(new Error("This page does not have that. It needs a notebook with a running kernel."));
  return mount(document.body, JSON.parse(document.getElementById("msnb-payload").textContent), { ask, loadPanel, page, isWhole: true });
}

export function showWidget({ model, el }, loadPanel) {
  const waiting = new Map();
  model.on("msg:custom", (reply) => waiting.get(reply.ticket)?.(reply));
  const ask = async (request) => {
    const ticket = Math.random(); // several views may share one model
    const reply = new Promise((resolve) => waiting.set(ticket, resolve));
    model.send({ ticket, request });
    return unwrap(await reply.finally(() => waiting.delete(ticket)));
  };
  mount(el, model.get("payload"), { ask, loadPanel });
}
