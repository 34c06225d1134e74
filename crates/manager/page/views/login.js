import { post } from "../api.js";
import { h } from "../ui/dom.js";
import { field, form, input } from "../ui/forms.js";
import { brand } from "../ui/icons.js";
import { note } from "../ui/parts.js";

/** @param {HTMLElement} root @param {Message} [failure] @returns {Promise<Session>} */
export function showLogin(root, failure) {
  document.title = "Log in · Rowcast";
  return new Promise((resolve) => {
    const user = input("user", { required: true, autocomplete: "username", autocapitalize: "none" });
    const password = input("password", { type: "password", required: true, autocomplete: "current-password" });
    const hint = "Any SQL user. The password of admin is in the config, or in admin-password in the data directory.";
    const body = [h("h1", {}, "Log in"), failure && note("warn", failure), field("User", user), field("Password", password, hint)];
    const submit = h("button", { class: "primary" }, "Log in");
    const login = form(body, submit, submit, async (value) => resolve(await post("login", { user: value("user"), password: value("password") })));
    root.replaceChildren(h("main", { class: "login" }, brand(), h("div", { class: "card" }, login)));
    user.focus();
  });
}
