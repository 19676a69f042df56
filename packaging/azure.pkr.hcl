# Bakes a managed image on Azure. `az disk grant-access` on a disk made from it gives the VHD, for Azure Stack Hub.

packer {
  required_plugins {
    azure = {
      source  = "github.com/hashicorp/azure"
      version = "~> 2"
    }
  }
}

variable "binary" {
  type        = string
  description = "The static nodeboot binary"
}

variable "resource_group" {
  type        = string
  description = "Where the builder runs and the image is kept"
}

variable "kubernetes_versions" {
  type = list(string)
}

variable "settings" {
  type        = list(string)
  description = "Each PATH=VALUE, as for --set"
  default = [
    "kubernetes.imageBase=microsoft",
    "packages.stockImage=true",
    "packages.vendorRepository=https://packages.microsoft.com",
  ]
}

source "azure-arm" "node" {
  use_azure_cli_auth                = true
  build_resource_group_name         = var.resource_group
  managed_image_resource_group_name = var.resource_group
  managed_image_name                = "nodeboot-${formatdate("YYYYMMDD-hhmm", timestamp())}"
  os_type                           = "Linux"
  vm_size                           = "Standard_D2s_v5"

  # Generation 1, which is all that Azure Stack Hub runs.
  image_publisher = "Canonical"
  image_offer     = "0001-com-ubuntu-server-jammy"
  image_sku       = "22_04-lts"
}

build {
  sources = ["source.azure-arm.node"]

  provisioner "file" {
    source      = var.binary
    destination = "/tmp/nodeboot"
  }

  # One script, for sealing takes the builder's SSH key and sudo rule away.
  provisioner "shell" {
    execute_command = "sudo sh -e '{{ .Path }}'"
    skip_clean      = true
    inline = [
      "cloud-init status --wait || [ $? = 2 ]",
      "systemctl stop walinuxagent",
      "install /tmp/nodeboot /usr/local/bin/ && rm /tmp/nodeboot",
      "userdel --force --remove \"$SUDO_USER\" || true",
      "nodeboot bake --seal --kubernetes-version ${join(",", var.kubernetes_versions)} ${join(" ", formatlist("--set '%s'", var.settings))}",
    ]
  }
}
