# An Aurora cluster whose master password RDS manages. master.tf reads that password once it has settled.

terraform {
  required_providers {
    aws      = { source = "hashicorp/aws", version = ">= 6.0" }
    external = { source = "hashicorp/external" }
  }
}

variable "subnet_group" {
  description = "The cluster's DB subnet group. Without one, it goes in the default VPC."
  type        = string
  default     = null
}

resource "aws_rds_cluster" "orders" {
  cluster_identifier          = "orders"
  engine                      = "aurora-postgresql"
  master_username             = "master"
  manage_master_user_password = true
  db_subnet_group_name        = var.subnet_group
  storage_encrypted           = true
  final_snapshot_identifier   = "orders-final"
}

resource "aws_rds_cluster_instance" "orders" {
  identifier         = "orders-1"
  cluster_identifier = aws_rds_cluster.orders.cluster_identifier
  engine             = aws_rds_cluster.orders.engine
  instance_class     = "db.t4g.medium"
}
