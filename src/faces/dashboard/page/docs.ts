// The search of /docs, and its links into what is folded.
import "./docs.css";

const search = document.querySelector("input") as HTMLInputElement;
document.documentElement.dataset.theme = localStorage.getItem("sandloft-theme") ?? "";

function filter(): void {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const has = (element: Element): boolean => words.every((word) => element.textContent.toLowerCase().includes(word));
  for (const each of document.querySelectorAll("details")) each.hidden = !has(each);
  for (const each of document.querySelectorAll("section"))
    each.hidden = each.querySelector("details") ? !each.querySelector("details:not([hidden])") : !has(each);
  (document.getElementById("none") as HTMLElement).hidden = document.querySelector("section:not([hidden])") !== null;
}

function reveal(): void {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.closest("[hidden]")) {
    search.value = "";
    filter();
  }
  if (target instanceof HTMLDetailsElement) target.open = true;
  target?.scrollIntoView();
}

search.addEventListener("input", filter);
addEventListener("hashchange", reveal);
reveal();
