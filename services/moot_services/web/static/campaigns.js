// Keeps the list current while it is in view.

import { refresh } from "./refresh.js";

const look = () => document.hidden || refresh();
const timer = setInterval(look, 3000);
document.addEventListener("visibilitychange", look);
document.addEventListener("gone", () => clearInterval(timer));
