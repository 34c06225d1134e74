// Logs in, and then starts the pages.

import { Refusal, get, messageOf, post, useSession } from "./api.js";
import { startShell } from "./shell.js";
import { state } from "./state.js";
import { showLogin } from "./views/login.js";

const TICKET = "#ticket=";
const root = /** @type {HTMLElement} */ (document.getElementById("app"));

/** @returns {Promise<Session>} */
async function logIn() {
  const ticket = location.hash.startsWith(TICKET) && location.hash.slice(TICKET.length);
  /** @type {Message | undefined} */
  let failure;
  if (ticket) {
    history.replaceState(null, "", "#/");
    try {
      return await post("login", { ticket });
    } catch (error) {
      failure = messageOf(error);
    }
  }
  try {
    return await get("session");
  } catch (error) {
    return showLogin(root, error instanceof Refusal && error.status === 401 ? failure : messageOf(error));
  }
}

// A link that is pasted into an open page does not load it again.
addEventListener("hashchange", () => location.hash.startsWith(TICKET) && location.reload());
state.session = await logIn();
useSession(state.session);
startShell(root);
