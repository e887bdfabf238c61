async function show(request) {
  const notes = await (await fetch("/notes", request)).json();
  const items = notes.map(({ note }) => Object.assign(document.createElement("li"), { textContent: note }));
  document.querySelector("ul").replaceChildren(...items);
}

document.querySelector("form").addEventListener("submit", (event) => {
  event.preventDefault();
  void show({ method: "POST", body: event.target.note.value });
});
await show();
