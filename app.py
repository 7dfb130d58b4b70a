"""The dashboard: navigation and the sidebar. Run it with `streamlit run app.py`."""

from contextlib import suppress

import streamlit as st


def main() -> None:
    # Imported here so that the server is listening while these load.
    from ui import lesson, links, sidebar, visitor

    st.set_page_config("Circuit Reuse", layout="wide", initial_sidebar_state=215)
    page = st.navigation(
        [
            st.Page("pages/overview.py", title="Overview", default=True),
            st.Page("pages/datasets.py", title="Datasets"),
            st.Page("pages/patching.py", title="Path Patching"),
            st.Page("pages/roles.py", title="Head Roles"),
            st.Page("pages/overlap.py", title="Overlap"),
            st.Page("pages/intervention.py", title="Intervention"),
            st.Page("pages/teaching.py", title="Notes for teachers", visibility="hidden"),
        ]
    )
    visitor.begin_run(page.url_path or "overview")
    sidebar.draw()
    with st.sidebar:
        links.listen()
    if lesson.draw(page.url_path):
        with suppress(visitor.NothingToShowError):
            page.run()
    sidebar.draw_jobs()


# Unlike plain `st.navigation`, this runs `main` even when a cold server is opened by a deep link.
app = st.App(main)
