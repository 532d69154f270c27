from niceeval.tasks import harbor_tasks

tasks = harbor_tasks("../tasks")
