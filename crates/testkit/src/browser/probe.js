// Finds things in a page as a person does: by their names, and in the open dialog if there is one.

globalThis.probe = {
  region(name) {
    const root = document.querySelector("dialog[open]") ?? document.body;
    return name ? [...root.querySelectorAll("[aria-label]")].find((it) => it.ariaLabel === name) : root;
  },
  text: (region) => probe.region(region)?.innerText.replace(/\s+/g, " ") ?? "",
  name: (control) => (control.ariaLabel ?? (control.labels?.[0] ?? control).textContent).trim(),
  controls: (region) =>
    [...probe.region(region)?.querySelectorAll("a[href], button, input, select, textarea, summary") ?? []]
      .filter((it) => it.checkVisibility()),
  focus(region, name) {
    const all = probe.controls(region);
    const control = all.find((it) => probe.name(it) === name) ?? all.find((it) => probe.name(it).startsWith(name));
    control?.focus();
    return control === document.activeElement && !control.ariaBusy;
  },
  choose(label) {
    const select = document.activeElement;
    select.value = [...select.options].find((it) => it.text.startsWith(label)).value;
    select.dispatchEvent(new Event("change"));
  },
};
