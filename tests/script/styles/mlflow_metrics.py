import sys

import mlflow

x = float(sys.argv[1].partition("=")[2])
mlflow.set_tracking_uri("mlruns")
with mlflow.start_run():
    for epoch in range(1, 7):
        if epoch % 2:
            mlflow.log_metric("val_loss", x + 1 / epoch)
        else:
            mlflow.log_metrics({"val_loss": x + 1 / epoch})
